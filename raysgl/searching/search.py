"""`search` and `evaluate`: embed, find the knee or take a given penalty, then train and test on every category."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset
from raysgl.data.sources import Source
from raysgl.detectors.negatives import Negatives
from raysgl.detectors.registry import EXPOSED, METHODS, find_method
from raysgl.errors import RaysglError
from raysgl.features.choosing import choose_backbone
from raysgl.models.store import Index, write_index
from raysgl.options import ReadingOptions
from raysgl.runs.files import SKIPPED
from raysgl.runs.folder import RunFolder
from raysgl.runs.inputs import list_data
from raysgl.runs.outputs import check_output, report_skipped
from raysgl.runs.session import Session, open_session
from raysgl.runs.stored import recorded_backbone
from raysgl.sampling import rng_for
from raysgl.searching import logs
from raysgl.searching.categories.conclusion import conclude
from raysgl.searching.categories.fanout import Evaluation, Fanout
from raysgl.searching.categories.protocol import Protocol
from raysgl.searching.categories.summaries import MEASURES, chosen_method, mean_curves, summarise
from raysgl.searching.categories.trials import MOST_NEGATIVES
from raysgl.searching.evolution.generations import Search, run_search
from raysgl.searching.evolution.objectives import MAX_ROWS, ValidationSet
from raysgl.searching.negatives import list_negatives, with_negatives
from raysgl.searching.options import (
    DetectorOptions,
    EvaluateOptions,
    EvolutionOptions,
    Penalty,
    Point,
    SearchOptions,
    TrialOptions,
)
from raysgl.searching.own_methods import PREFIX
from raysgl.searching.report.page import search_page
from raysgl.searching.report.plots import draw_all
from raysgl.searching.results import SearchResult

VALIDATING_CATEGORIES = {"detection": 5, "held-out": 3, "paper": 3}  # an AUC is noisier than an error
TOP_TABLES = ("metrics", "front", "candidates")  # the rest are in tables/
WithMethods = TypeVar("WithMethods", bound=TrialOptions)


@dataclass(frozen=True)
class _Inputs:
    """DATA, ready to train on. `dataset` is `embedded` with the rows of --negatives."""

    embedded: Dataset
    dataset: Dataset
    protocol: Protocol
    skipped: pd.DataFrame


def search(source: Source, out: str, options: SearchOptions) -> SearchResult:
    options = _with_methods(options)
    with _opened(source, out, options, partial(_validating_names, options=options)) as (session, inputs):
        if options.objectives == "detection" and not inputs.protocol.has_negatives:
            session.progress.info("There are no negatives to detect, so the search is for the held-out error.")
            session.options = options = options.model_copy(update={"objectives": "held-out"})
        found = _search(session, inputs, options)
        point = found.picked if options.objectives == "detection" else None
        penalty = Penalty(lam=found.picked.lam, mu=found.picked.mu, point=point)
        return _evaluate(session, inputs, options, penalty, found)


def evaluate(source: Source, out: str, options: EvaluateOptions) -> SearchResult:
    options = _with_methods(options)
    if options.from_run:
        options = options.model_copy(update=_penalty_of(RunFolder(options.from_run)))
    with _opened(source, out, options) as (session, inputs):
        return _evaluate(session, inputs, options, options, None)


@contextmanager
def _opened(
    source: Source, out: str, options: DetectorOptions, check: Callable[[Dataset, Protocol], object] | None = None
) -> Iterator[tuple[Session, _Inputs]]:
    """`check` may refuse DATA before any long work."""
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    check_output(out, folder=True)
    listed, wanted = _chosen(list_data(source, options, progress), options)
    negatives = list_negatives(options, progress)
    planned = Protocol.of(listed, options.seed, wanted)
    if check:
        check(listed, planned)
    backbone = choose_backbone(listed, options, recorded_backbone(out, options))
    with open_session(listed, backbone, out, options, progress) as session:
        embedded = session.embed(listed, backbone)
        dataset = with_negatives(session, embedded, negatives)
        protocol = _protocol(dataset, wanted, options, progress)
        yield (
            session,
            _Inputs(embedded, dataset, protocol, report_skipped(dataset, f"{session.run}/{SKIPPED}", progress)),
        )


def _evaluate(
    session: Session, inputs: _Inputs, options: TrialOptions, penalty: Penalty, found: Search | None
) -> SearchResult:
    run, dataset, protocol = session.run, inputs.dataset, inputs.protocol
    session.shared_params |= {"lambda": penalty.lam, "mu": penalty.mu}
    session.tracker.log(params=session.shared_params)
    with session.stage("evaluate"):
        on_trials = partial(logs.log_trials, session, len(protocol.train))
        fanout = Fanout(dataset, protocol, options, penalty, session.pool, run, session.progress, on_trials)
        searched = EXPOSED if penalty.point else "adae-sgl"
        evaluation = fanout.evaluate(searched if found else None)
    if not evaluation.trials:
        raise RaysglError("Every category failed. The first, {!r}: {}".format(*next(iter(evaluation.failures.items()))))

    tables = summarise(evaluation.trials, evaluation.weights, has_negatives=protocol.has_negatives)
    if found:
        tables |= {"front": found.front, "candidates": found.candidates}
    summary = session.summary(inputs.embedded, evaluation.failures) | _facts(run, evaluation, tables, penalty, found)
    logs.log_means(session, tables, summary["method"])
    with session.publishing(summary, inputs.skipped):
        if evaluation.models:
            unjudged = {name: f"not judged: {why}" for name, why in protocol.too_small.items()}
            write_index(run, Index(evaluation.models, summary["method"], dataset.backbone, dataset.width, unjudged))
        artifacts = _write_report(run, summary, tables, inputs.skipped, mean_curves(evaluation.trials))
    session.finish(summary, artifacts, with_models=bool(evaluation.models))
    shown = {name: tables.get(name) for name in ("metrics", "means", "front", "candidates")}
    return SearchResult(out=str(run), summary=summary, skipped=inputs.skipped, **shown)


def _penalty_of(run: RunFolder) -> dict[str, Any]:
    summary = run.summary()
    if "knee" not in summary:
        raise RaysglError(f"{run} is a {summary['command']} run, which has no knee. Give --from-run a search.")
    point = Point(**summary["point"]) if summary["point"] else None
    return {"lam": summary["knee"]["lambda"], "mu": summary["knee"]["mu"], "point": point}


def _with_methods(options: WithMethods) -> WithMethods:
    methods = options.methods or tuple(name for name, method in METHODS.items() if method.default)
    for method in methods:
        if isinstance(method, str) and method.startswith(PREFIX):
            raise RaysglError(
                f"{method} was your own detector, of which a run stores only the name. Give --methods again."
            )
        if isinstance(method, str):
            find_method(method)
    return options.model_copy(update={"methods": methods})


def _facts(
    run: RunFolder, evaluation: Evaluation, tables: dict[str, pd.DataFrame], penalty: Penalty, found: Search | None
) -> dict[str, Any]:
    point = penalty.point
    facts: dict[str, Any] = {
        "knee": {"lambda": penalty.lam, "mu": penalty.mu},
        "candidates_trained": 0,
        "means": _as_json(tables["means"]),
        "method": chosen_method(evaluation.trials),
        "ensemble": evaluation.weights,
        "point": asdict(point) if point else None,
        "conclusion": conclude(evaluation, tables, str(run)),
    }
    if found:
        facts |= {
            "candidates": len(found.candidates),
            "candidates_trained": found.trained,
            "hypervolume": found.hypervolumes,
        }
    return facts


def _write_report(
    run: RunFolder,
    summary: dict[str, Any],
    tables: dict[str, pd.DataFrame],
    skipped: pd.DataFrame,
    curves: dict[str, np.ndarray],
) -> list[str]:
    """Gives the names of the tables and plots."""
    files = {f"{name}.csv" if name in TOP_TABLES else f"tables/{name}.csv": table for name, table in tables.items()}
    for file, table in files.items():
        run.write_table(file, table)
    plots = draw_all(tables, curves, summary["config"].get("objectives", ""))
    for name, picture in plots.items():
        run.write(f"plots/{name}.png", picture)
    run.write("report.html", search_page(summary, tables | {"skipped": skipped}, plots))
    return [*files, *(f"plots/{name}.png" for name in plots)]


def _chosen(dataset: Dataset, options: ReadingOptions) -> tuple[Dataset, list[str] | None]:
    """The rows to use, and the categories to train. A single named category keeps the others, as its outliers."""
    if options.categories and len(options.categories) == 1:
        wanted = dataset.check_names(options.categories)
        table = dataset.table
        return replace(dataset, table=table[(table["category"] == wanted[0]) | (table["split"] != "train")]), wanted
    return dataset.only(options.categories), None


def _protocol(dataset: Dataset, wanted: list[str] | None, options: TrialOptions, progress: Progress) -> Protocol:
    protocol = Protocol.of(dataset, options.seed, wanted)
    for name, reason in protocol.too_small.items():
        dataset.skipped += [(path, reason) for path in dataset.table["path"][dataset.table["category"] == name]]
        progress.warn(f"Not trained: {reason}.")
    if any(options.train_outliers) and not protocol.has_negatives:
        raise RaysglError("--train-outliers needs the training images of a second category. Name two or more.")
    if options.relu_output and any(chunk.min() < 0 for chunk in dataset.chunks()):
        raise RaysglError(
            "A ReLU output cannot reproduce these negative features. Use --backbone resnet18 or vgg16, "
            "or --no-relu-output."
        )
    return protocol


def _validating_names(dataset: Dataset, protocol: Protocol, options: EvolutionOptions) -> list[str]:
    names = list(protocol.train)
    if options.search_categories is None and options.search_on == "first":
        return names[:1]
    if options.search_categories is None:
        return sorted(
            rng_for(options.seed, "judges").permutation(names)[: VALIDATING_CATEGORIES[options.objectives]].tolist()
        )
    named = dataset.check_names(options.search_categories)
    if unfit := [name for name in named if name not in protocol.train]:
        raise RaysglError(
            f"The category {unfit[0]!r} is not trained on, so it cannot validate the search. Name another."
        )
    return named


def validation_sets_of(dataset: Dataset, protocol: Protocol, options: EvolutionOptions) -> dict[str, ValidationSet]:
    pool, owners = protocol.negative_pool(options.seed, MOST_NEGATIVES)
    negatives, numbers = Negatives(dataset.take(pool), owners), list(protocol.test)
    validation_sets = {}
    for name in _validating_names(dataset, protocol, options):
        rows = rng_for(options.seed, name, "search").permutation(protocol.train[name])[:MAX_ROWS]
        validation_sets[name] = ValidationSet.of(dataset.take(rows), negatives[owners != numbers.index(name)], options)
    return validation_sets


def _search(session: Session, inputs: _Inputs, options: EvolutionOptions) -> Search:
    def on_generation(number: int, hypervolume: float) -> None:
        session.tracker.log(metrics={"hypervolume": hypervolume}, step=number)

    with session.stage("search"):
        validation_sets = validation_sets_of(inputs.dataset, inputs.protocol, options)
        found = run_search(
            list(validation_sets.values()), options, session.pool, session.run, session.progress, on_generation
        )
    knee = {"knee_lambda": found.picked.lam, "knee_mu": found.picked.mu}
    session.tracker.log(params={"search_categories": list(validation_sets)}, metrics=knee)
    return found


def _as_json(means: pd.DataFrame) -> dict[str, Any]:
    rows = means.set_index("method")[MEASURES].to_dict("index")
    return {
        str(method): {key: value for key, value in row.items() if np.isfinite(value)} for method, row in rows.items()
    }
