"""`search` and `evaluate`: embed, find the knee or take a given penalty, then train and test on every category."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from raysgl.data.dataset import Dataset
from raysgl.data.sources import Source
from raysgl.detectors.negatives import Negatives
from raysgl.detectors.registry import EXPOSED, METHODS, find_method
from raysgl.errors import RaysglError
from raysgl.evaluation.conclusion import conclude
from raysgl.evaluation.fanout import Evaluation, Fanout
from raysgl.evaluation.protocol import Protocol
from raysgl.evaluation.tables import MEASURES, chosen_method, mean_curves, summarise
from raysgl.evaluation.trials import MOST_NEGATIVES
from raysgl.evolution.objectives import MAX_ROWS, Judge
from raysgl.evolution.search import Search, run_search
from raysgl.options import Options
from raysgl.own_methods import PREFIX
from raysgl.progress import Progress
from raysgl.report.pages import search_page
from raysgl.report.plots import draw_all
from raysgl.sampling import rng_for
from raysgl.scoring.store import Index, write_index
from raysgl.workflows import logs
from raysgl.workflows.features import check_output, list_data, report_skipped
from raysgl.workflows.negatives import list_negatives, with_negatives
from raysgl.workflows.results import SearchResult
from raysgl.workflows.session import Session, open_session, with_penalty

JUDGES = {"detection": 5, "held-out": 3, "paper": 3}  # an AUC is noisier than an error
TOP_TABLES = ("metrics", "front", "candidates")  # the rest are in tables/


def search_or_evaluate(command: str, source: Source, out: str, options: Options) -> SearchResult:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    options = _with_methods(options if command == "search" else with_penalty(options))
    check_output(out, folder=True)
    listed, wanted = _chosen(list_data(source, options, progress), options)
    negatives = list_negatives(options, progress)
    _judging_names(listed, Protocol.of(listed, options.seed, wanted), options)  # refuse before any long work

    with open_session(command, listed, out, options, progress) as session:
        run = session.run
        embedded = session.embed()
        dataset = with_negatives(session, embedded, negatives)
        protocol = _protocol(dataset, wanted, options, progress)
        skipped = report_skipped(dataset, run.path("skipped.csv"), progress)
        found, searched = _settle(session, dataset, protocol)

        with session.stage("evaluate"):
            on_trials = partial(logs.log_trials, session, len(protocol.train))
            evaluation = Fanout(dataset, protocol, session.options, session.pool, run, progress, on_trials).evaluate(
                searched
            )
        if not evaluation.trials:
            raise RaysglError(
                "Every category failed. The first, {!r}: {}".format(*next(iter(evaluation.failures.items())))
            )

        with session.stage("report"):
            tables = summarise(evaluation.trials, evaluation.weights, has_negatives=protocol.has_negatives)
            if found:
                tables |= {"front": found.front, "candidates": found.candidates}
            summary = session.summary(embedded, evaluation.failures, **_facts(session, evaluation, tables, found))
            logs.log_means(session, tables, summary["method"])
            if evaluation.models:
                unjudged = {name: f"not judged: {why}" for name, why in protocol.too_small.items()}
                write_index(run, Index(evaluation.models, summary["method"], dataset.backbone, dataset.width, unjudged))
            artifacts = _write_report(session, summary, tables, skipped, mean_curves(evaluation.trials))
        session.finish(summary, artifacts, has_models=bool(evaluation.models))

    shown = {name: tables.get(name) for name in ("metrics", "means", "front", "candidates")}
    return SearchResult(out=str(run), summary=summary, skipped=skipped, **shown)


def _with_methods(options: Options) -> Options:
    methods = options.methods or tuple(name for name, method in METHODS.items() if method.default)
    for method in methods:
        if isinstance(method, str) and method.startswith(PREFIX):
            raise RaysglError(
                f"{method} was your own detector, of which a run stores only the name. Give --methods again."
            )
        if isinstance(method, str):
            find_method(method)
    return replace(options, methods=methods)


def _settle(session: Session, dataset: Dataset, protocol: Protocol) -> tuple[Search | None, str | None]:
    """Search, if that is the command. Gives the search, and the method that it was for."""
    options = session.options
    if session.command != "search":
        session.settle_penalty(options.lam, options.mu, options.point)
        return None, None
    if options.objectives == "detection" and not protocol.has_negatives:
        session.progress.say("There are no negatives to detect, so the search is for the held-out error.")
        session.options = replace(options, objectives="held-out")
    found = _search(session, dataset, protocol)
    is_for_detection = session.options.objectives == "detection"
    session.settle_penalty(found.picked.lam, found.picked.mu, found.picked if is_for_detection else None)
    return found, EXPOSED if is_for_detection else "adae-sgl"


def _facts(
    session: Session, evaluation: Evaluation, tables: dict[str, pd.DataFrame], found: Search | None
) -> dict[str, Any]:
    point = session.options.point
    facts: dict[str, Any] = {
        "means": _as_json(tables["means"]),
        "method": chosen_method(evaluation.trials),
        "ensemble": evaluation.weights,
        "point": asdict(point) if point else None,
        "conclusion": conclude(evaluation, tables, str(session.run)),
    }
    if found:
        facts |= {
            "candidates": len(found.candidates),
            "candidates_trained": found.trained,
            "hypervolume": found.hypervolumes,
        }
    return facts


def _write_report(
    session: Session,
    summary: dict[str, Any],
    tables: dict[str, pd.DataFrame],
    skipped: pd.DataFrame,
    curves: dict[str, np.ndarray],
) -> list[str]:
    """Gives the names of the tables and plots."""
    run = session.run
    files = {f"{name}.csv" if name in TOP_TABLES else f"tables/{name}.csv": table for name, table in tables.items()}
    for file, table in files.items():
        run.write_table(file, table)
    plots = draw_all(tables, curves, session.options.objectives)
    for name, picture in plots.items():
        run.write(f"plots/{name}.png", picture)
    run.write("report.html", search_page(summary, tables | {"skipped": skipped}, plots))
    return [*files, *(f"plots/{name}.png" for name in plots)]


def _chosen(dataset: Dataset, options: Options) -> tuple[Dataset, list[str] | None]:
    """The rows to use, and the categories to train. A single named category keeps the others, as its outliers."""
    if options.categories and len(options.categories) == 1:
        wanted = dataset.check_names(options.categories)
        table = dataset.table
        return replace(dataset, table=table[(table["category"] == wanted[0]) | (table["split"] != "train")]), wanted
    return dataset.only(options.categories), None


def _protocol(dataset: Dataset, wanted: list[str] | None, options: Options, progress: Progress) -> Protocol:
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


def _judging_names(dataset: Dataset, protocol: Protocol, options: Options) -> list[str]:
    names = list(protocol.train)
    if options.search_categories is None and options.search_on == "first":
        return names[:1]
    if options.search_categories is None:
        return sorted(rng_for(options.seed, "judges").permutation(names)[: JUDGES[options.objectives]].tolist())
    named = dataset.check_names(options.search_categories)
    if unfit := [name for name in named if name not in protocol.train]:
        raise RaysglError(f"The category {unfit[0]!r} is not trained on, so it cannot judge the search. Name another.")
    return named


def judges_of(dataset: Dataset, protocol: Protocol, options: Options) -> dict[str, Judge]:
    pool, owners = protocol.negative_pool(options.seed, MOST_NEGATIVES)
    negatives, numbers = Negatives(dataset.take(pool), owners), list(protocol.test)
    judges = {}
    for name in _judging_names(dataset, protocol, options):
        rows = rng_for(options.seed, name, "search").permutation(protocol.train[name])[:MAX_ROWS]
        judges[name] = Judge.of(dataset.take(rows), negatives[owners != numbers.index(name)], options)
    return judges


def _search(session: Session, dataset: Dataset, protocol: Protocol) -> Search:
    def on_generation(number: int, hypervolume: float) -> None:
        session.tracker.log(metrics={"hypervolume": hypervolume}, step=number)

    with session.stage("search"):
        judges = judges_of(dataset, protocol, session.options)
        found = run_search(
            list(judges.values()), session.options, session.pool, session.run, session.progress, on_generation
        )
    knee = {"knee_lambda": found.picked.lam, "knee_mu": found.picked.mu}
    session.tracker.log(params={"search_categories": list(judges)}, metrics=knee)
    return found


def _as_json(means: pd.DataFrame) -> dict[str, Any]:
    rows = means.set_index("method")[MEASURES].to_dict("index")
    return {
        str(method): {key: value for key, value in row.items() if np.isfinite(value)} for method, row in rows.items()
    }
