"""Each command as one function. Keywords are the flags' names, with `lam` for `--lambda`."""

import importlib
import os
import tempfile
import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from raysgl.config import read_config
from raysgl.errors import RaysglError
from raysgl.options import EXCLUSIVE, Options

if TYPE_CHECKING:
    import pandas as pd

    from raysgl.workflows.results import Result, ScoreResult, SearchResult

Location = str | os.PathLike[str]
# A location or name; a matrix of features; or a mapping with the arrays of a feature file.
Data = Any


def search(data: Data = None, category: Any = None, *, out: Location | None = None, **options: Any) -> "SearchResult":
    """Find the penalty's knee, then train and test every method on every category.

    `category` labels the rows of a matrix. Without `out`, the run goes to a new temporary folder.
    """
    with warnings.catch_warnings():
        return _workflow("search").search_or_evaluate("search", *_arguments("search", data, category, out, options))


def evaluate(data: Data = None, category: Any = None, *, out: Location | None = None, **options: Any) -> "SearchResult":
    """Train and test every method on every category, at a given penalty."""
    with warnings.catch_warnings():
        return _workflow("search").search_or_evaluate("evaluate", *_arguments("evaluate", data, category, out, options))


def clean(data: Data = None, category: Any = None, *, out: Location | None = None, **options: Any) -> "ScoreResult":
    """Find the outliers in categories that have no clean examples."""
    with warnings.catch_warnings():
        return _workflow("clean").clean(*_arguments("clean", data, category, out, options))


def score(
    run: Location, data: Data = None, category: Any = None, *, out: Location | None = None, **options: Any
) -> "ScoreResult":
    """Judge new images with a run's models. Without `out`, no file is written."""
    with warnings.catch_warnings():
        return _workflow("score").score(os.path.expanduser(run), *_arguments("score", data, category, out, options))


def embed(data: Data = None, *, out: Location | None = None, **options: Any) -> "Result":
    """Write a feature file."""
    with warnings.catch_warnings():
        return _workflow("embed").embed(*_arguments("embed", data, None, out, options))


def quarantine(
    run: Location,
    *,
    apply: bool = False,
    refile: bool = False,
    duplicates: bool = False,
    decisions: Location | None = None,
    to: Location | None = None,
) -> "pd.DataFrame":
    """Plan, or with `apply` make, the moves of a clean run's flagged files. Gives a row for each."""
    with warnings.catch_warnings():
        places = {"decisions": decisions and os.path.expanduser(decisions), "to": to and os.path.expanduser(to)}
        return _workflow("quarantine").quarantine(
            os.path.expanduser(run), apply=apply, refile=refile, duplicates=duplicates, **places
        )


def restore(run: Location) -> "pd.DataFrame":
    """Put back what `quarantine` moved."""
    with warnings.catch_warnings():
        return _workflow("quarantine").restore(os.path.expanduser(run))


def ui(*, tracking_uri: str | None = None, port: int = 5000) -> None:
    """Serve the MLflow UI on loopback, until interrupted."""
    from raysgl.progress import Progress
    from raysgl.tracking.stores import resolve_uri
    from raysgl.tracking.ui import serve

    serve(resolve_uri(tracking_uri), port, Progress())


def _workflow(name: str) -> ModuleType:
    """Imported late, inside the caller's guard, since our dependencies add warning filters."""
    return importlib.import_module(f"raysgl.workflows.{name}")


def _arguments(
    command: str, data: Data, category: Any, out: Location | None, given: dict[str, Any]
) -> tuple[Any, str | None, Options]:
    config = given.pop("config", None)
    if "lambda" in given:
        given["lam"] = given.pop("lambda")
    given = {key: value for key, value in (given | {"data": data, "out": out}).items() if value is not None}
    given = _merged(read_config(config, command) if config else {}, given)
    data, out = given.pop("data", None), given.pop("out", None)
    if data is None:
        raise RaysglError(
            "No DATA was given. Name a folder, a file or a dataset such as digits, or set `data` in --config."
        )
    if isinstance(data, str | os.PathLike):
        if category is not None:
            raise RaysglError("`category` labels the rows of a matrix. To give the run's folder, use out=.")
        source: Any = os.fspath(data)
    else:
        source = dict(data) if isinstance(data, Mapping) else {"features": data}
        if category is None and "features" in source and _labels_rows(given.get("categories"), source["features"]):
            category = given.pop("categories")
        source |= {} if category is None else {"category": category}
    options = Options.parse(command, given)
    if out is None and command != "score":
        out = os.path.join(tempfile.mkdtemp(prefix=f"raysgl-{command}-"), "features.npz" * (command == "embed"))
    return source, out and os.path.expanduser(out), options


def _merged(from_file: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Flags win, also over the file's options that they exclude."""
    beaten = {rival for pair in EXCLUSIVE for key, rival in (pair, pair[::-1]) if key in given}
    return {key: value for key, value in from_file.items() if key not in beaten} | given


def _labels_rows(categories: Any, features: Any) -> bool:
    """`categories` chooses among categories, but one value for each row can only be meant as the labels."""
    return categories is not None and not isinstance(categories, str) and len(categories) == len(features)
