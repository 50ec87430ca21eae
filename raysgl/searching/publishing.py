"""The end of both tasks: the tables, the models' index, the plots, the page and the summary, in RUN and in MLflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raysgl.errors import RaysglError
from raysgl.models.store import Index, write_index
from raysgl.options import TaskOptions
from raysgl.runs.folder import RunFolder
from raysgl.runs.session import Session
from raysgl.searching import logs
from raysgl.searching.evolution.generations import Search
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


def publish(session: Session, outcome: Outcome) -> SearchResult:
    run, found, tables = session.run, outcome.found, dict(outcome.tables)
    summary: dict[str, Any] = outcome.summary | {
        "means": _as_json(tables["means"]),
        "candidates_trained": found.trained if found else 0,
    }
    if found:
        tables |= {"front": found.front, "candidates": found.candidates}
        summary |= {"candidates": len(found.candidates), "hypervolume": found.hypervolumes}
        knee = found.front[found.front["knee"] == 1].iloc[0]
        session.tracker.log(metrics={"knee_lambda": knee["lambda"], "knee_mu": knee["mu"]})
    logs.log_means(session, tables, summary["method"])
    files = {f"{name}.csv" if name in TOP_TABLES else f"tables/{name}.csv": table for name, table in tables.items()}
    with session.publishing(summary, outcome.skipped):
        if outcome.index.entries:
            write_index(run, outcome.index)
        for file, table in files.items():
            run.write_table(file, table)
        plots = draw_all(tables, mean_curves(outcome.trials), summary["config"])
        for name, picture in plots.items():
            run.write(f"plots/{name}.png", picture)
        run.write(
            "report.html", search_page(summary, tables | {"skipped": outcome.skipped}, plots, outcome.descriptions)
        )
    session.finish(summary, [*files, *(f"plots/{name}.png" for name in plots)], with_models=bool(outcome.index.entries))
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


def _as_json(means: pd.DataFrame) -> dict[str, Any]:
    rows = means.set_index("method")[measures_in(means)].to_dict("index")
    return {
        str(method): {key: value for key, value in row.items() if np.isfinite(value)} for method, row in rows.items()
    }
