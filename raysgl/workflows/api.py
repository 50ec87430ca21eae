"""Each command as one function. Keywords are the flags' names, with `lam` for `--lambda`."""

import importlib
import os
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from types import ModuleType
from typing import TYPE_CHECKING, Any, Unpack

from raysgl.config import read_config
from raysgl.errors import RaysglError
from raysgl.imports import import_large
from raysgl.options import EXCLUSIVE, PRESETS, Options
from raysgl.parsers import NO, YES, name
from raysgl.tracking.process import head_start
from raysgl.workflows.keywords import (
    CleanOptions,
    EmbedOptions,
    EvaluateOptions,
    InspectOptions,
    Location,
    Names,
    ScoreOptions,
    SearchOptions,
    documenting_options,
)

if TYPE_CHECKING:
    import pandas as pd

    from raysgl.workflows.results import ExportResult, InspectResult, Result, ScoreResult, SearchResult

# A location or name; a pandas table, a list of paths, or a dataset of torchvision or Hugging Face; a matrix of
# features; or a mapping with the arrays of a feature file.
Data = Any
_NOT_FOR_A_BATCH = (
    "categories",
    "run_name",
    "contamination",
    "images",
    "category_depth",
    "path_column",
    "category_column",
)


@documenting_options
def search(
    data: Data = None, category: Any = None, *, out: Location | None = None, **options: Unpack[SearchOptions]
) -> "SearchResult":
    """Find the penalty's knee, then train and test every method on every category.

    data: a folder, a file, a URL or a dataset's name; or a pandas table, a list of paths, a dataset of
        torchvision or Hugging Face, or a matrix of features.
    category: the labels of a list's paths, or of a matrix's rows.
    out: the run's folder. The default is a new temporary one.
    {options}

    >>> found = raysgl.search("digits", out="runs/digits", generations=5)
    >>> found.knee, found.means
    """
    with warnings.catch_warnings():
        return _workflow("search").search_or_evaluate("search", *_arguments("search", data, category, out, options))


@documenting_options
def evaluate(
    data: Data = None, category: Any = None, *, out: Location | None = None, **options: Unpack[EvaluateOptions]
) -> "SearchResult":
    """Train and test every method on every category, at a given penalty.

    data, category, out: as for `search`.
    {options}

    >>> raysgl.evaluate("digits", lam=0.3, mu=0.5, methods=["adae-sgl", "knn"]).means
    """
    with warnings.catch_warnings():
        return _workflow("search").search_or_evaluate("evaluate", *_arguments("evaluate", data, category, out, options))


@documenting_options
def clean(
    data: Data = None, category: Any = None, *, out: Location | None = None, **options: Unpack[CleanOptions]
) -> "ScoreResult":
    """Find the wrong pictures in a dataset that has no clean examples. DATA is not changed.

    data: a folder with a subfolder per category, a file, a URL or a dataset's name; or a pandas table, a list of
        paths, a dataset of torchvision or Hugging Face, or a matrix of features.
    category: the labels of a list's paths, or of a matrix's rows.
    out: the run's folder. The default is a new temporary one.
    {options}

    >>> result = raysgl.clean("photos", out="runs/photos")
    >>> result.findings[["path", "kind", "detail"]]
    """
    with warnings.catch_warnings():
        source, folder, settled = _arguments("clean", data, category, out, options)
        with head_start() if settled.tracking else nullcontext():
            return _workflow("clean").clean(source, folder, settled)


@documenting_options
def score(
    run: Location,
    data: Data = None,
    category: Any = None,
    *,
    out: Location | None = None,
    **options: Unpack[ScoreOptions],
) -> "ScoreResult":
    """Judge new images with a run's models.

    run: the folder of a finished `clean`, `search` or `evaluate`.
    data, category: as for `clean`. Images may be without a category.
    out: a CSV file for the scores. Without it, no file is written.
    {options}

    >>> raysgl.score("runs/photos", "new_photos").outliers
    """
    with warnings.catch_warnings():
        return _workflow("score").score(os.path.expanduser(run), *_arguments("score", data, category, out, options))


@documenting_options
def embed(data: Data = None, *, out: Location | None = None, **options: Unpack[EmbedOptions]) -> "Result":
    """Write a feature file, which is itself a DATA.

    data: as for `clean`.
    out: the .npz file.
    {options}

    >>> raysgl.embed("photos", out="photos.npz")
    """
    with warnings.catch_warnings():
        return _workflow("embed").embed(*_arguments("embed", data, None, out, options))


@documenting_options
def inspect(data: Data = None, category: Any = None, **options: Unpack[InspectOptions]) -> "InspectResult":
    """Show how DATA is read, without embedding.

    data, category: as for `clean`.
    {options}

    >>> raysgl.inspect("photos").summary["categories"]
    """
    with warnings.catch_warnings():
        source, _, parsed = _arguments("inspect", data, category, None, options)
        return _workflow("inspect").inspect(source, parsed)


def export(
    run: Location,
    *,
    to: Location,
    refile: bool = False,
    duplicates: bool = False,
    kinds: Names | None = None,
    decisions: Location | None = None,
    copy: bool = True,
    data: Data = None,
    quiet: bool = False,
) -> "ExportResult":
    """Write the cleaned dataset as `to/[split/]category/`, with a metadata.csv. DATA is not changed.

    run: the folder of a finished `clean`.
    to: a new or empty folder.
    refile: put a misfiled image under its suggested category, rather than leave it out.
    duplicates: keep one of each group of copies.
    kinds: further kinds of finding to leave out, such as ["blurry", "leak"].
    decisions: a decisions file. It overrules the run's own, for this export.
    copy: False makes hard links where the disk allows. They save room, but editing one edits DATA's file too.
    data: DATA, if it has moved or its addresses have secrets.
    quiet: show no progress.

    >>> raysgl.export("runs/photos", to="cleaned", refile=True, duplicates=True)
    """
    with warnings.catch_warnings():
        return _workflow("export").export(
            _expanded(run),
            _expanded(to),
            refile=refile,
            duplicates=duplicates,
            kinds=kinds,
            decisions=_expanded(decisions),
            copy=copy,
            data=None if data is None else _source(data, None, {}),
            quiet=quiet,
        )


def export_model(run: Location, *, out: Location, method: str | None = None, threshold: float | None = None) -> str:
    """Write a run's backbone and models as one ONNX file, from pixels to probabilities. Gives its location.

    run: the folder of a finished `clean`, `search` or `evaluate`.
    out: the .onnx file.
    method: any saved method. The default is the one that the run chose.
    threshold: the probability from which the output `outlier` is true. The default is 0.5, as for `score`.

    >>> raysgl.export_model("runs/search", out="model.onnx")
    """
    with warnings.catch_warnings():
        return _workflow("export_model").export_model(_expanded(run), _expanded(out), method, threshold)


def quarantine(
    run: Location,
    *,
    apply: bool = False,
    refile: bool = False,
    duplicates: bool = False,
    kinds: Names | None = None,
    decisions: Location | None = None,
    to: Location | None = None,
) -> "pd.DataFrame":
    """Plan the moves of a clean run's flagged files. Gives a row for each, with its `status`.

    run: the folder of a finished `clean`.
    apply: make the moves. What an earlier call moved stays so, unless a decision or a new threshold brings it back.
    refile: move a misfiled image to its suggested category, rather than aside.
    duplicates: keep one of each group of copies.
    kinds: further kinds of finding to move aside, such as ["unreadable"].
    decisions: a decisions file. With `apply`, it is added to the run's own.
    to: the quarantine folder. The default is beside DATA.

    >>> raysgl.quarantine("runs/photos", apply=True)
    """
    with warnings.catch_warnings():
        return _workflow("quarantine").quarantine(
            _expanded(run),
            apply=apply,
            refile=refile,
            duplicates=duplicates,
            kinds=kinds,
            decisions=_expanded(decisions),
            to=_expanded(to),
        )


def restore(run: Location) -> "pd.DataFrame":
    """Put back what `quarantine` moved. Gives a row for each file, with its `status`.

    run: the run's folder or, if that is lost, the quarantine folder.

    >>> raysgl.restore("runs/photos")
    """
    with warnings.catch_warnings():
        return _workflow("quarantine").restore(_expanded(run))


def review(run: Location, *, port: int = 0, data: Data = None) -> None:
    """Serve the review page on loopback, until interrupted. Decisions are saved to the run's decisions.csv.

    run: the folder of a finished `clean`.
    port: the port, on 127.0.0.1. The default is a free one.
    data: DATA, if it has moved or its addresses have secrets.

    >>> raysgl.review("runs/photos")
    """
    with warnings.catch_warnings():
        source = None if data is None else _source(data, None, {})
        importlib.import_module("raysgl.serving.server").serve(_expanded(run), port, source)


def ui(*, tracking_uri: str | None = None, port: int = 5000, method: str | None = None) -> None:
    """Serve the MLflow UI on loopback, until interrupted.

    tracking_uri: the store. The default is MLFLOW_TRACKING_URI, or mlflow.db here.
    port: the port, on 127.0.0.1.
    method: show this method's AUC for every search that has it, the best first.

    >>> raysgl.ui(port=5001)
    """
    from raysgl.progress import Progress
    from raysgl.tracking.stores import resolve_uri
    from raysgl.tracking.ui import serve

    serve(resolve_uri(tracking_uri), port, method, Progress())


def _workflow(name: str) -> ModuleType:
    """Imported late, inside the caller's guard, since our dependencies add warning filters."""
    return import_large(f"raysgl.workflows.{name}")


def _expanded(location: Location | None) -> str | None:
    return None if location is None else os.path.expanduser(location)


def _arguments(
    command: str, data: Data, category: Any, out: Location | None, keywords: Mapping[str, Any]
) -> tuple[Any, str | None, Options]:
    """Keywords win over the configuration file, that over a preset, and that over what RUN has stored."""
    given = {**keywords, "data": data, "out": out}
    config = given.pop("config", None)
    if "lambda" in given:
        given["lam"] = given.pop("lambda")
    given = {key: value for key, value in given.items() if value is not None}
    given = _merged(read_config(config, command) if config else {}, given)
    source = _source(given.pop("data", None), category, given)
    out = _expanded(given.pop("out", None))
    options = Options.parse(command, _merged(_stored(command, out, given), given))
    if out is None and command not in ("score", "inspect"):
        out = os.path.join(tempfile.mkdtemp(prefix=f"raysgl-{command}-"), "features.npz" * (command == "embed"))
    return source, out, options


def _source(data: Data, category: Any, given: dict[str, Any]) -> Any:
    if data is None:
        raise RaysglError(
            "No DATA was given. Name a folder, a file or a dataset such as digits, or set `data` in --config."
        )
    if isinstance(data, str | os.PathLike):
        if category is not None:
            raise RaysglError("`category` labels the rows of a matrix. To give the run's folder, use out=.")
        return os.fspath(data)
    objects = importlib.import_module("raysgl.data.objects")
    if objects.holds_images(data):
        return objects.Images(data, category)
    arrays = dict(data) if isinstance(data, Mapping) else {"features": data}
    if category is None and "features" in arrays and _labels_rows(given.get("categories"), arrays["features"]):
        category = given.pop("categories")
    return arrays if category is None else arrays | {"category": category}


def _stored(command: str, out: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    stored = {}
    if command == "clean" and "against" in given:
        inherited = _workflow("stored").inherited_options(_expanded(given["against"]), command)
        stored = {key: value for key, value in inherited.items() if key not in _NOT_FOR_A_BATCH}
    if out is not None and command not in ("score", "embed", "inspect") and name(given.get("overwrite")) not in YES:
        stored = _merged(stored, _workflow("stored").inherited_options(out, command))
    implied = [*PRESETS.get(name(given.get("preset")), {}), *["names"] * ("prompt" in given)]
    implied += ["exact"] * (name(given.get("fast")) in NO)
    return {key: value for key, value in stored.items() if key not in implied}


def _merged(fallback: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """What is given wins, also over the options that it excludes."""
    beaten = {rival for pair in EXCLUSIVE for key, rival in (pair, pair[::-1]) if key in given}
    return {key: value for key, value in fallback.items() if key not in beaten} | given


def _labels_rows(categories: Any, features: Any) -> bool:
    """`categories` chooses among categories, but one value for each row can only be meant as the labels."""
    return categories is not None and not isinstance(categories, str) and len(categories) == len(features)
