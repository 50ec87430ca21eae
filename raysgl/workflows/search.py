"""`search` and `evaluate`: embed, find the knee or take a given penalty, then train and test on every category."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from raysgl.data.dataset import Dataset
from raysgl.data.sources import Source
from raysgl.detectors.registry import METHODS, find_method
from raysgl.errors import RaysglError
from raysgl.evaluation.fanout import run_evaluation
from raysgl.evaluation.protocol import Protocol
from raysgl.evaluation.tables import MEASURES, mean_curves, summarise
from raysgl.evolution.objectives import MAX_ROWS, Judge
from raysgl.evolution.search import Search, run_search
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.report.pages import search_page
from raysgl.report.plots import draw_all
from raysgl.sampling import rng_for
from raysgl.scoring.store import Index, write_index
from raysgl.workflows import logs
from raysgl.workflows.features import check_output, list_data, report_skipped
from raysgl.workflows.results import SearchResult
from raysgl.workflows.session import Session, open_session, with_penalty

JUDGES = 3


def search_or_evaluate(command: str, source: Source, out: str, options: Options) -> SearchResult:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    methods = options.methods or tuple(name for name, method in METHODS.items() if method.default)
    for name in methods:
        find_method(name)
    options = replace(options if command == "search" else with_penalty(options), methods=methods)
    check_output(out, folder=True)
    dataset, wanted = _chosen(list_data(source, options, progress), options)
    _judging_names(dataset, Protocol.of(dataset, options.seed, wanted), options)  # refuse before any long work

    with open_session(command, dataset, out, options, progress) as session:
        run = session.run
        dataset = session.embed()
        protocol = _protocol(dataset, wanted, options, progress)
        skipped = report_skipped(dataset, run.path("skipped.csv"), progress)

        found = _search(session, dataset, protocol) if command == "search" else None
        session.settle_penalty(*(found.knee.values() if found else (options.lam, options.mu)))

        with session.stage("evaluate"):
            on_trials = partial(logs.log_trials, session, len(protocol.train))
            evaluation = run_evaluation(
                dataset, protocol, methods, session.options, session.pool, run, progress, on_trials
            )
        if not evaluation.trials:
            raise RaysglError(
                "Every category failed. The first, {!r}: {}".format(*next(iter(evaluation.failures.items())))
            )

        with session.stage("report"):
            if has_models := bool(evaluation.models):
                chosen = next(name for name in METHODS if any(name in saved for saved in evaluation.models.values()))
                unjudged = {name: f"not judged: {why}" for name, why in protocol.too_small.items()}
                write_index(run, Index(evaluation.models, chosen, dataset.backbone, dataset.width, unjudged))
            tables = summarise(evaluation.trials) | (
                {"front": found.front, "candidates": found.candidates} if found else {}
            )
            logs.log_means(session, tables)
            counts = (
                {
                    "candidates": len(found.candidates),
                    "candidates_trained": found.trained,
                    "hypervolume": found.hypervolumes,
                }
                if found
                else {}
            )
            summary = session.summary(dataset, evaluation.failures, means=_as_json(tables["means"]), **counts)
            plots = draw_all(tables, mean_curves(evaluation.trials), paper=options.objectives == "paper")
            names = {
                f"{'' if name in ('metrics', 'front', 'candidates') else 'tables/'}{name}.csv": name for name in tables
            }
            for file, name in names.items():
                run.write_table(file, tables[name])
            for name, picture in plots.items():
                run.write(f"plots/{name}.png", picture)
            run.write("report.html", search_page(summary, tables | {"skipped": skipped}, plots))
        session.finish(summary, [*names, *(f"plots/{name}.png" for name in plots)], has_models=has_models)

    shown = {name: tables.get(name) for name in ("metrics", "means", "front", "candidates")}
    return SearchResult(out=str(run), summary=summary, skipped=skipped, **shown)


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
    if any(options.train_outliers) and len(protocol.train) < 2:
        raise RaysglError("--train-outliers needs the training images of a second category. Name two or more.")
    if options.relu_output and any(chunk.min() < 0 for chunk in dataset.chunks()):
        raise RaysglError(
            "A ReLU output cannot reproduce these negative features. Use --backbone resnet18 or vgg16, "
            "or --no-relu-output."
        )
    return protocol


def _judging_names(dataset: Dataset, protocol: Protocol, options: Options) -> list[str]:
    names = list(protocol.train)
    if options.search_categories is None:
        return (
            names[:1]
            if options.search_on == "first"
            else sorted(rng_for(options.seed, "judges").permutation(names)[:JUDGES].tolist())
        )
    named = dataset.check_names(options.search_categories)
    if unfit := [name for name in named if name not in protocol.train]:
        raise RaysglError(f"The category {unfit[0]!r} is not trained on, so it cannot judge the search. Name another.")
    return named


def judges_of(dataset: Dataset, protocol: Protocol, options: Options) -> dict[str, Judge]:
    judge = partial(Judge.of, paper=options.objectives == "paper", normalize=options.normalize, center=options.center)
    return {
        name: judge(dataset.take(rng_for(options.seed, name, "search").permutation(protocol.train[name])[:MAX_ROWS]))
        for name in _judging_names(dataset, protocol, options)
    }


def _search(session: Session, dataset: Dataset, protocol: Protocol) -> Search:
    def on_generation(number: int, hypervolume: float) -> None:
        session.tracker.log(metrics={"hypervolume": hypervolume}, step=number)

    with session.stage("search"):
        judges = judges_of(dataset, protocol, session.options)
        found = run_search(
            list(judges.values()), session.options, session.pool, session.run, session.progress, on_generation
        )
    session.tracker.log(
        params={"search_categories": list(judges)}, metrics={f"knee_{key}": value for key, value in found.knee.items()}
    )
    return found


def _as_json(means: pd.DataFrame) -> dict[str, Any]:
    rows = means.set_index("method")[MEASURES].to_dict("index")
    return {
        str(method): {key: value for key, value in row.items() if np.isfinite(value)} for method, row in rows.items()
    }
