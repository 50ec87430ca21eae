"""The keywords of the public functions, for type checkers and editors. A test holds them to `Options`."""

import inspect
import os
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar

from raysgl.options import options_of

Location = str | os.PathLike[str]
Names = str | Sequence[str]  # a list, or one string with commas
Span = float | str | Sequence[float]  # one value, or a low and a high one
Function = TypeVar("Function", bound=Callable[..., object])


class InspectOptions(TypedDict, total=False):
    config: Location | None
    categories: Names | None
    exclude: Names | None
    category_depth: int | None
    path_column: str | None
    category_column: str | None
    images: Location | None
    cache_dir: Location | None


class _Always(InspectOptions, total=False):
    backbone: Location | None
    workers: int | None
    gpus: int | None
    gpus_per_worker: float | None
    address: str | None
    wait: float | None
    quiet: bool | None
    verbose: bool | None


class ScoreOptions(_Always, total=False):
    method: str | None
    threshold: float | None


class EmbedOptions(_Always, total=False):
    fast: bool | None
    exact: bool | None


class _Training(EmbedOptions, total=False):
    rounds: int | None
    hidden: int | None
    epochs: int | None
    batch_size: int | None
    seed: int | None
    normalize: bool | None
    tracking: bool | None
    tracking_uri: str | None
    experiment: str | None
    run_name: str | None
    overwrite: bool | None


class _Penalty(TypedDict, total=False):
    lam: float | None
    mu: float | None
    from_run: Location | None


class _Testing(_Training, total=False):
    preset: str | None
    outlier_ratio: float | None
    train_outliers: float | str | Sequence[float] | None
    repeats: int | None
    negatives: Location | None
    methods: str | Sequence[Any] | None
    center: bool | None
    relu_output: bool | None
    error_scaling: str | None


class SearchOptions(_Testing, total=False):
    population: int | None
    generations: int | None
    search_categories: Names | None
    search_on: str | None
    objectives: str | None
    pick: str | float | None
    lambda_range: Span | None
    mu_range: Span | None
    hidden_range: Span | None
    negative_weight_range: Span | None


class EvaluateOptions(_Testing, _Penalty, total=False):
    negative_weight: float | None


class CleanOptions(_Training, _Penalty, total=False):
    threshold: float | None
    contamination: float | None
    against: Location | None
    names: bool | None
    prompt: str | None
    names_model: Location | None
    decisions: Location | None


def documenting_options(function: Function) -> Function:
    """Put the command's options, with the help of their flags, where the docstring says `{options}`."""
    lines = ["config: a YAML file with any of these. Keywords win over it."]
    for key, option in options_of(function.__name__).items():
        default = f" Default: {option.default}." if isinstance(option.default, int | float | str) else ""
        lines += textwrap.wrap(f"{key}: {option.metadata['help']}{default}", 110, subsequent_indent="    ")
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", "\n".join(lines))
    return function
