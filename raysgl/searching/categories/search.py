"""The task `categories`: embed, find the knee or take a given penalty, then train and test on every category."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TypeVar

import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset
from raysgl.detectors.registry import EXPOSED, METHODS, find_method
from raysgl.errors import RaysglError
from raysgl.features.choosing import choose_backbone
from raysgl.options import ReadingOptions
from raysgl.runs.files import SKIPPED
from raysgl.runs.outputs import report_skipped
from raysgl.runs.session import Session, open_session
from raysgl.runs.stored import recorded_backbone
from raysgl.scoring.store import Index
from raysgl.searching import logs
from raysgl.searching.categories.conclusion import conclude
from raysgl.searching.categories.fanout import Fanout
from raysgl.searching.categories.mistakes import gallery_of
from raysgl.searching.categories.negatives import list_negatives, with_negatives
from raysgl.searching.categories.protocol import Protocol
from raysgl.searching.categories.timing import seconds_a_picture
from raysgl.searching.categories.tuning import points_of, tune
from raysgl.searching.evolution.generations import Search, validating_names
from raysgl.searching.options import (
    DetectorOptions,
    EvaluateOptions,
    Penalty,
    Point,
    SearchOptions,
    TrialOptions,
)
from raysgl.searching.own_methods import PREFIX
from raysgl.searching.publishing import Outcome, check_any_trial, publish, summary_of_search
from raysgl.searching.results import SearchResult
from raysgl.searching.summaries import chosen_method, summarise

WithMethods = TypeVar("WithMethods", bound=TrialOptions)


@dataclass(frozen=True)
class _Inputs:
    """DATA, ready to train on. `dataset` is `embedded` with the rows of --negatives."""

    embedded: Dataset
    dataset: Dataset
    protocol: Protocol
    skipped: pd.DataFrame


def search(whole: Dataset, out: str, options: SearchOptions, progress: Progress) -> SearchResult:
    options = _with_methods(options)
    listed, wanted = _chosen(whole, options)
    validating_names(
        listed, list(Protocol.of(listed, options.seed, wanted).train), options, 1
    )  # refuse before long work
    with _opened(whole, out, options, progress) as (session, inputs):
        if options.objectives == "detection" and not inputs.protocol.has_negatives:
            progress.info("There are no negatives to detect, so the search is for the held-out error.")
            session.options = options = options.model_copy(update={"objectives": "held-out"})
        logs.log_options(session, options)
        with session.stage("search"):
            found = tune(inputs.dataset, inputs.protocol, options, session)
        (picked,) = points_of(found.front[found.front["picked"] == 1])
        penalty = Penalty(lam=picked.lam, mu=picked.mu, point=picked if options.objectives == "detection" else None)
        return _evaluate(session, inputs, options, penalty, found)


def evaluate(whole: Dataset, out: str, options: EvaluateOptions, progress: Progress) -> SearchResult:
    options = _with_methods(options)
    if options.from_run:
        summary = summary_of_search(options.from_run, options)
        point = Point(**summary["point"]) if summary["point"] else None
        knee = {"lam": summary["knee"]["lambda"], "mu": summary["knee"]["mu"], "point": point}
        options = options.model_copy(update=knee)
    with _opened(whole, out, options, progress) as (session, inputs):
        logs.log_options(session, options)
        return _evaluate(session, inputs, options, options, None)


@contextmanager
def _opened(
    whole: Dataset, out: str, options: DetectorOptions, progress: Progress
) -> Iterator[tuple[Session, _Inputs]]:
    listed, wanted = _chosen(whole, options)
    negatives = list_negatives(options, progress)
    Protocol.of(listed, options.seed, wanted)  # it refuses a DATA with nothing to train on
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
    session: Session, inputs: _Inputs, options: DetectorOptions, penalty: Penalty, found: Search | None
) -> SearchResult:
    run, dataset, protocol = session.run, inputs.dataset, inputs.protocol
    point = penalty.point or Point(penalty.lam, penalty.mu, options.hidden, penalty.negative_weight)
    session.tracker.log(params={logs.PUBLIC_NAMES.get(key, key): value for key, value in asdict(point).items()})
    with session.stage("evaluate"):
        on_trials = partial(logs.log_trials, session, len(protocol.train))
        fanout = Fanout(dataset, protocol, options, penalty, session.pool, run, session.progress, on_trials)
        searched = EXPOSED if penalty.point else "adae-sgl"
        evaluation = fanout.evaluate(searched if found else None)
    check_any_trial(evaluation.trials, evaluation.failures)

    method = chosen_method([trial.method for trial in evaluation.trials])
    tables = summarise(evaluation.trials, evaluation.weights, has_negatives=protocol.has_negatives, chosen=method)
    summary = session.summary(inputs.embedded, evaluation.failures) | {
        "knee": {"lambda": penalty.lam, "mu": penalty.mu},
        "method": method,
        "ensemble": evaluation.weights,
        "point": asdict(penalty.point) if penalty.point else None,
        "false_alarms": options.false_alarms,
        "conclusion": conclude(evaluation, method, tables, str(run)),
    }
    unjudged = {name: f"not judged: {why}" for name, why in protocol.too_small.items()}
    index = Index(evaluation.models, method, dataset.backbone, dataset.width, unjudged)
    descriptions = {name: known.description for name, known in METHODS.items()}
    gallery = gallery_of(evaluation.mistakes, dataset, protocol, options.seed)
    seconds = seconds_a_picture(session, dataset, index, next(iter(protocol.train.values()))[0])
    outcome = Outcome(summary, tables, evaluation.trials, index, found, inputs.skipped, descriptions, gallery, seconds)
    return publish(session, outcome)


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
