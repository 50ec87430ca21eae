"""The end of both tasks: the tables, the models' index, the plots, the page and the summary, in RUN and in MLflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raysgl.errors import RaysglError
from raysgl.options import TaskOptions
from raysgl.runs.folder import RunFolder
from raysgl.runs.session import Session
from raysgl.scoring.gallery.records import Gallery
from raysgl.scoring.store import Index, write_index
from raysgl.searching import logs
from raysgl.searching.evolution.generations import Search
from raysgl.searching.metrics import in_plain_words
from raysgl.searching.records import Trial
from raysgl.searching.report.page import search_page
from raysgl.searching.report.plots import draw_all
from raysgl.searching.results import SearchResult
from raysgl.searching.summaries import mean_curves, measures_in

TOP_TABLES = ("metrics", "front", "candidates")  # the rest are in tables/


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    trials: Sequence[Trial]
    index: Index
    found: Search | None
    skipped: pd.DataFrame
    descriptions: Mapping[str, str]  # of the methods
    gallery: Gallery
    seconds_a_picture: float


def publish(session: Session, outcome: Outcome) -> SearchResult:
    run, found, tables = session.run, outcome.found, dict(outcome.tables)
    method, means = outcome.summary["method"], _as_json(tables["means"])
    summary: dict[str, Any] = outcome.summary | {
        "means": means,
        "answer": outcome.summary.get("answer")
        or in_plain_words(means[method], outcome.gallery.bad_ones, outcome.seconds_a_picture),
        "seconds_a_picture": round(outcome.seconds_a_picture, 5),
        "model_bytes": _model_bytes(run, outcome.index),
        "candidates_trained": found.trained if found else 0,
    }
    of_method = tables["metrics"][tables["metrics"]["method"] == method]
    tables["worst"] = of_method.sort_values("auc", kind="stable").dropna(axis="columns", how="all")
    if found:
        tables |= {"front": found.front, "candidates": found.candidates}
        summary |= {"candidates": len(found.candidates), "hypervolume": found.hypervolumes}
        knee = found.front[found.front["knee"] == 1].iloc[0]
        session.tracker.log(metrics={"knee_lambda": knee["lambda"], "knee_mu": knee["mu"]})
    model_metrics = logs.log_means(session, summary)
    files = {f"{name}.csv" if name in TOP_TABLES else f"tables/{name}.csv": table for name, table in tables.items()}
    with session.publishing(summary, outcome.skipped):
        if outcome.index.entries:
            write_index(run, outcome.index)
        for file, table in files.items():
            run.write_table(file, table)
        plots = draw_all(tables, mean_curves(outcome.trials), summary["config"])
        for name, picture in plots.items():
            run.write(f"plots/{name}.png", picture)
        on_page = tables | {"skipped": outcome.skipped}
        run.write("report.html", search_page(summary, on_page, plots, outcome.descriptions, outcome.gallery))
    artifacts = [*files, *(f"plots/{name}.png" for name in plots)]
    session.finish(summary, artifacts, model_metrics if outcome.index.entries else None)
    shown = {name: tables.get(name) for name in ("metrics", "means", "front", "candidates")}
    return SearchResult(out=str(run), summary=summary, skipped=outcome.skipped, **shown)


def check_any_trial(trials: Sequence[Trial], failures: Mapping[str, str]) -> None:
    if not trials:
        raise RaysglError("Every category failed. The first, {!r}: {}".format(*next(iter(failures.items()))))


def summary_of_search(location: str, options: TaskOptions) -> dict[str, Any]:
    """For --from-run."""
    summary = RunFolder(location).summary()
    if "knee" not in summary or summary["config"]["task"] != options.task:
        raise RaysglError(f"{location} has no knee for the task {options.task}. Give --from-run a search for that.")
    return summary


def _model_bytes(run: RunFolder, index: Index) -> int:
    """Of one category's served model, without the backbone: the mean of the first few."""
    files = [saved[index.method].file for saved in index.entries.values() if index.method in saved]
    return round(np.mean([len(run.read(f"models/{file}")) for file in files[:20]] or [0]))


def _as_json(means: pd.DataFrame) -> dict[str, Any]:
    rows = means.set_index("method")[measures_in(means)].to_dict("index")
    return {
        str(method): {key: value for key, value in row.items() if np.isfinite(value)} for method, row in rows.items()
    }
