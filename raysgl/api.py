"""Each command as one function. Keywords are the flags' names, with `lam` for `--lambda`."""

import functools
import os
import tempfile
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from raysgl.cleaning.options import CleanOptions
from raysgl.config import read_config
from raysgl.errors import RaysglError
from raysgl.line.options import CompareOptions, LearnOptions, ServeOptions
from raysgl.options import (
    NO_FLAG,
    EmbedOptions,
    ExportModelOptions,
    InspectOptions,
    ModelOptions,
    Options,
    ReadingOptions,
    RunOptions,
    ScoreOptions,
    field_name,
    plain_name,
)
from raysgl.runs.tracking.process import head_start
from raysgl.searching.options import EvaluateOptions, SearchOptions
from raysgl.urls import shown_url

if TYPE_CHECKING:
    import pandas as pd

    from raysgl.cleaning.results import ExportResult
    from raysgl.data.inspect import InspectResult
    from raysgl.line.compare import Comparison
    from raysgl.results import Result, ScoreResult
    from raysgl.scoring.categories import Models
    from raysgl.scoring.products import ProductModels
    from raysgl.searching.results import SearchResult

Location = str | os.PathLike[str]
Names = str | Sequence[str]  # a list, or one string with commas
# A location or name; a pandas table, a list of paths, or a dataset of torchvision or Hugging Face; a matrix of
# features; or a mapping with the arrays of a feature file.
Data = Any
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Kind = TypeVar("Kind", bound=Options)


def _command(
    options: type[Options] = Options,
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Lists the options where the docstring says `{options}`, and keeps the caller's warning filters as they were.

    Each command imports its own work, so that `--help` is quick, and our dependencies add filters when imported.
    """
    lines = ["config: a YAML file with any of these. Keywords win over it."]
    for key, field in options.model_fields.items():
        if field.title != NO_FLAG:
            lines += textwrap.wrap(f"{key}: {options.help_of(key)}", 110, subsequent_indent="    ")

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        @functools.wraps(function)
        def guarded(*args: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            with warnings.catch_warnings():
                return function(*args, **keywords)

        guarded.__doc__ = cleandoc(function.__doc__ or "").replace("{options}", "\n".join(lines))
        return guarded

    return decorate


@_command(SearchOptions)
def search(data: Data = None, category: Any = None, *, out: Location | None = None, **options: Any) -> "SearchResult":
    """Build a detector from good pictures: search for its settings, then train and test it on every category.

    data: a folder, a file, a URL or a dataset's name; or a pandas table, a list of paths, a dataset of
        torchvision or Hugging Face, or a matrix of features.
    category: the labels of a list's paths, or of a matrix's rows.
    out: the run's folder. The default is a new temporary one.
    {options}

    >>> found = raysgl.search("digits", out="runs/digits", generations=5)
    >>> found.knee, found.means
    """
    from raysgl.searching import search as searching

    request = _request(SearchOptions, data, category, out, options)
    return searching.search(request.source, request.out or _temporary("search"), request.options)


@_command(EvaluateOptions)
def evaluate(data: Data = None, category: Any = None, *, out: Location | None = None, **options: Any) -> "SearchResult":
    """Train and test every method on every category, at a given penalty.

    data, category, out: as for `search`.
    {options}

    >>> raysgl.evaluate("digits", lam=0.3, mu=0.5, methods=["adae-sgl", "knn"]).means
    """
    from raysgl.searching import search as searching

    request = _request(EvaluateOptions, data, category, out, options)
    return searching.evaluate(request.source, request.out or _temporary("evaluate"), request.options)


@_command(CleanOptions)
def clean(data: Data = None, category: Any = None, *, out: Location | None = None, **options: Any) -> "ScoreResult":
    """Find the wrong pictures in a dataset that has no clean examples. DATA is not changed.

    data: a folder with a subfolder per category, a file, a URL or a dataset's name; or a pandas table, a list of
        paths, a dataset of torchvision or Hugging Face, or a matrix of features.
    category: the labels of a list's paths, or of a matrix's rows.
    out: the run's folder. The default is a new temporary one.
    {options}

    >>> result = raysgl.clean("photos", out="runs/photos")
    >>> result.findings[["path", "kind", "detail"]]
    """
    with nullcontext() if options.get("tracking") is False else head_start():
        from raysgl.cleaning import clean as cleaning

        request = _request(CleanOptions, data, category, out, options)
        return cleaning.clean(request.source, request.out or _temporary("clean"), request.options)


@_command(ScoreOptions)
def score(
    run: Location,
    data: Data = None,
    category: Any = None,
    *,
    out: Location | None = None,
    **options: Any,
) -> "ScoreResult":
    """Judge new images with a run's models.

    run: the folder of a finished `clean`, `search` or `evaluate`.
    data, category: as for `clean`. Images may be without a category.
    out: a CSV file for the scores. Without it, no file is written.
    {options}

    >>> raysgl.score("runs/photos", "new_photos").outliers
    """
    from raysgl.runs.folder import RunFolder
    from raysgl.scoring.score import score as score_with

    request, location = _request(ScoreOptions, data, category, out, options), os.path.expanduser(run)
    if not RunFolder(location).is_cleaning():
        return score_with(location, request.source, request.out, request.options)
    from raysgl.cleaning import fitting
    from raysgl.cleaning import score as cleaning

    return score_with(
        location, request.source, request.out, request.options, fitting.with_fitted_models, cleaning.score
    )


@_command(ServeOptions)
def serve(run: Location, *, out: Location | None = None, **options: Any) -> None:
    """Judge pictures from HTTP, folders and cameras, and serve the operator's page, until interrupted.

    run: the folder of a finished `search` for defects; or a line, to go on where that stopped.
    out: the line's folder, for its record.
    {options}

    >>> raysgl.serve("runs/search", out="line", watch="inbox")
    """
    from raysgl.line.serve import serve as serve_line

    given = _given(ServeOptions, {**options, "out": out})
    given.pop("data", None)
    serve_line(os.path.expanduser(run), _expanded(given.pop("out", None)), given)


@_command(LearnOptions)
def learn(line: Location, *, out: Location | None = None, **options: Any) -> "Comparison":
    """Make a new run from the run that a line serves and its marks, and compare the two.

    line: the folder that `serve` keeps.
    out: the new run's folder. The default is a new temporary one.
    {options}

    >>> raysgl.learn("line", out="runs/second")
    """
    from raysgl.line.learn import learn as learn_marks

    def retrain(data: str, run: str, folder: str) -> None:
        evaluate(
            data,
            out=folder,
            from_run=run,
            task="defects",
            methods="ensemble",
            workers=0,
            tracking=False,
            **_as_trained(run),
        )

    given = _given(LearnOptions, {**options, "out": out})
    folder = _expanded(given.pop("out", None)) or _temporary("learn")
    return learn_marks(os.path.expanduser(line), folder, LearnOptions.parse(given), retrain)


@_command(CompareOptions)
def compare(run: Location, new_run: Location, data: Data = None, **options: Any) -> "Comparison":
    """Put two runs for defects side by side.

    run, new_run: their folders.
    data: good pictures and defects, of which the test split is used; or a line. The default is the marked pictures of
        the line that `new_run` has learnt from.
    {options}

    >>> raysgl.compare("runs/search", "runs/second", "parts").pictures
    """
    from raysgl.line.compare import compare as compare_runs

    given = _given(CompareOptions, {**options, "data": data})
    data, _ = given.pop("data", None), given.pop("out", None)
    source = None if data is None else _source(data)
    return compare_runs(os.path.expanduser(run), os.path.expanduser(new_run), source, CompareOptions.parse(given))


@_command(EmbedOptions)
def embed(data: Data = None, *, out: Location | None = None, **options: Any) -> "Result":
    """Write a feature file, which is itself a DATA.

    data: as for `clean`.
    out: the .npz file.
    {options}

    >>> raysgl.embed("photos", out="photos.npz")
    """
    from raysgl.runs import embed as embedding

    request = _request(EmbedOptions, data, None, out, options)
    return embedding.embed(request.source, request.out or f"{_temporary('embed')}/features.npz", request.options)


@_command(InspectOptions)
def inspect(data: Data = None, category: Any = None, **options: Any) -> "InspectResult":
    """Show how DATA is read, without embedding.

    data, category: as for `clean`.
    {options}

    >>> raysgl.inspect("photos").summary["categories"]
    """
    from raysgl.data import inspect as inspecting

    request = _request(InspectOptions, data, category, None, options)
    return inspecting.inspect(request.source, request.options)


@_command()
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
    from raysgl.cleaning import export as exporting
    from raysgl.cleaning.cleaned import Choices

    choices = Choices(refile, duplicates, kinds, _expanded(decisions))
    source = None if data is None else _source(data)
    return exporting.export(os.path.expanduser(run), os.path.expanduser(to), choices, source, copy=copy, quiet=quiet)


@_command()
def export_model(
    run: Location,
    *,
    out: Location,
    method: str | None = None,
    threshold: float | None = None,
    false_alarms: float | None = None,
    min_area: int | None = None,
    product: str | None = None,
    portable: bool = False,
    size: str | tuple[int, int] | None = None,
) -> str:
    """Write a run's backbone and models as one ONNX file, from pixels to verdicts. Gives its location.

    run: the folder of a finished `clean`, `search` or `evaluate`.
    out: the .onnx file.
    method, false_alarms: as for `load`.
    min_area: only 0, since a file cannot measure regions. It lifts the run's own.
    product: the one that is due, so that a good part of another fails. The default is any of the run's.
    threshold: the probability from which a picture is flagged. The default is 0.5, as for `score`.
    portable: in float32, for pictures of one size, so that OpenVINO loads it too.
    size: that width and height. The default is the commonest of the training pictures.

    >>> raysgl.export_model("runs/search", out="model.onnx")
    """
    from raysgl.compute.progress import Progress
    from raysgl.data.storage import files
    from raysgl.runs.outputs import check_output_file
    from raysgl.scoring.onnx.file import to_onnx

    given: dict[str, Any] = {
        "method": method,
        "threshold": threshold,
        "false_alarms": false_alarms,
        "min_area": min_area,
    }
    given |= {"product": product, "portable": portable, "size": size}
    options = ExportModelOptions.parse(_without_unset(given))
    check_output_file(location := os.path.expanduser(out))
    models = _open_models(run, options)
    graph = to_onnx(models, options)
    with files.writing(location) as file:
        file.write(graph)
    for black, white in models.index.backbone.decoding.levels.values() if models.index.backbone else ():
        Progress().warn(
            f"The file takes 8 bits, and these pictures have more. First scale them, so that {black:g} is 0 and "
            f"{white:g} is 255. `levels` in the file's metadata has these two."
        )
    return shown_url(location)


@_command()
def load(
    run: Location, *, method: str | None = None, false_alarms: float | None = None, min_area: int | None = None
) -> "Models | ProductModels":
    """A run's models, by category. Those of a `clean` are fitted when first needed. Neither Ray nor MLflow is imported.

    run: the folder of a finished `clean`, `search` or `evaluate`.
    method: any saved method. The default is the one that the run chose.
    false_alarms: the share of good pictures that may be flagged. The default is the run's own threshold.
    min_area: for defects, the pixels from which a flawed region counts. The default is the run's own.

    >>> models = raysgl.load("runs/photos")
    >>> models["cat"].probability("new.jpg")
    """
    given = {"method": method, "false_alarms": false_alarms, "min_area": min_area}
    return _open_models(run, ModelOptions.parse(_without_unset(given)))


def _open_models(run: Location, options: ModelOptions) -> "Models | ProductModels":
    from raysgl.runs.folder import RunFolder
    from raysgl.scoring.score import open_models

    folder = RunFolder(os.path.expanduser(run))
    if folder.is_cleaning():
        from raysgl.cleaning.fitting import with_fitted_models
        from raysgl.compute.local import LocalPool
        from raysgl.compute.progress import Progress

        folder = with_fitted_models(folder.location, LocalPool(gpus=0), Progress(quiet=True))
    return open_models(folder, options)


@_command()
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
    from raysgl.cleaning import quarantine as moving
    from raysgl.cleaning.cleaned import Choices

    choices = Choices(refile, duplicates, kinds, _expanded(decisions))
    return moving.quarantine(os.path.expanduser(run), choices, apply=apply, to=_expanded(to))


@_command()
def restore(run: Location) -> "pd.DataFrame":
    """Put back what `quarantine` moved. Gives a row for each file, with its `status`.

    run: the run's folder or, if that is lost, the quarantine folder.

    >>> raysgl.restore("runs/photos")
    """
    from raysgl.cleaning import quarantine as moving

    return moving.restore(os.path.expanduser(run))


@_command()
def review(run: Location, *, port: int = 0, data: Data = None) -> None:
    """Serve the review page on loopback, until interrupted. Decisions are saved to the run's decisions.csv.

    run: the folder of a finished `clean`.
    port: the port, on 127.0.0.1. The default is a free one.
    data: DATA, if it has moved or its addresses have secrets.

    >>> raysgl.review("runs/photos")
    """
    from raysgl.cleaning.review.server import serve

    serve(os.path.expanduser(run), port, None if data is None else _source(data))


def ui(*, tracking_uri: str | None = None, port: int = 5000, method: str | None = None) -> None:
    """Serve the MLflow UI on loopback, until interrupted.

    tracking_uri: the store. The default is MLFLOW_TRACKING_URI, or mlflow.db here.
    port: the port, on 127.0.0.1.
    method: show this method's AUC for every search that has it, the best first.

    >>> raysgl.ui(port=5001)
    """
    from raysgl.compute.progress import Progress
    from raysgl.runs.tracking.stores import resolve_uri
    from raysgl.runs.tracking.ui import serve

    serve(resolve_uri(tracking_uri), port, plain_name(method), Progress())


@dataclass(frozen=True)
class _Request(Generic[Kind]):
    source: Any
    out: str | None
    options: Kind


def _request(
    kind: type[Kind], data: Data, category: Any, out: Location | None, keywords: Mapping[str, Any]
) -> _Request[Kind]:
    """Keywords win over the configuration file, that over a preset, and that over what RUN has stored."""
    given = _given(kind, {**keywords, "data": data, "out": out})
    data, folder = given.pop("data", None), _expanded(given.pop("out", None))
    if category is None and _labels_rows(given.get("categories"), data):
        category = given.pop("categories")
    source = _source(data, category)
    stored: dict[str, Any] = {}
    if issubclass(kind, RunOptions) and (folder or "against" in given):
        from raysgl.runs.stored import options_to_inherit

        stored = options_to_inherit(kind, given, folder)
    return _Request(source, folder, kind.parse(given, stored))


def _given(kind: type[Options], keywords: Mapping[str, Any]) -> dict[str, Any]:
    given = _without_unset(keywords)
    config = given.pop("config", None)
    return kind.merged(read_config(config, kind), given) if config else given


def _as_trained(run: str) -> dict[str, Any]:
    """The options of a run that say what it was trained on, and how."""
    from raysgl.runs.folder import RunFolder

    stored = RunFolder(run).marker.options
    kept = [
        *ReadingOptions.model_fields.keys() - {"cache_dir"},
        "negatives",
        "false_alarms",
        "seed",
        "rounds",
        "epochs",
    ]
    return {key: stored.get(key) for key in kept}


def _source(data: Data, category: Any = None) -> Any:
    if data is None:
        raise RaysglError(
            "No DATA was given. Name a folder, a file or a dataset such as digits, or set `data` in --config."
        )
    if isinstance(data, str | os.PathLike):
        if category is not None:
            raise RaysglError("`category` labels the rows of a matrix. To give the run's folder, use out=.")
        return os.fspath(data)
    from raysgl.data.formats import objects

    if objects.holds_images(data):
        return objects.Images(data, category)
    arrays = dict(data) if isinstance(data, Mapping) else {"features": data}
    return arrays if category is None else arrays | {"category": category}


def _labels_rows(categories: Any, data: Data) -> bool:
    """`categories` chooses among categories, but one value for each row of a matrix can only be meant as the labels."""
    rows: Any = data.get("features") if isinstance(data, Mapping) else data
    is_matrix = getattr(rows, "ndim", 0) == 2
    return is_matrix and not isinstance(categories, str | None) and len(categories) == len(rows)


def _without_unset(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {field_name(key): value for key, value in keywords.items() if value is not None}


def _expanded(location: Location | None) -> str | None:
    return None if location is None else os.path.expanduser(location)


def _temporary(command: str) -> str:
    return tempfile.mkdtemp(prefix=f"raysgl-{command}-")
