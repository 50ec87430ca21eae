"""What goes to MLflow. A run, its methods and their categories all use the same metric keys."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from raysgl.detectors.registry import METHODS
from raysgl.evaluation.tables import MEASURES
from raysgl.workflows.session import Session

MOST_CHILDREN = 50  # with more categories, the table among the artifacts stands in for their runs


def log_trials(session: Session, categories: int, trials: list[dict[str, Any]]) -> None:
    """One category's trials of one method."""
    if categories <= MOST_CHILDREN:
        main = [trial for trial in trials if trial["train_outliers"] == trials[0]["train_outliers"]]
        means = {key: sum(trial[key] for trial in main) / len(main) for key in MEASURES if key in main[0]}
        _log_category(session, trials[0]["method"], trials[0]["category"], means)


def log_means(session: Session, tables: Mapping[str, pd.DataFrame]) -> None:
    """Each method's means. The parent gets those of our foremost method in the run."""
    means = tables["means"].set_index("method")[MEASURES].to_dict("index")
    for method, metrics in means.items():
        _log_method(session, str(method), metrics)
    foremost = next(method for method in METHODS if method in means)
    session.tracker.log(params={"method": foremost}, metrics=means[foremost])


def log_cleaning(session: Session, categories: pd.DataFrame, method: str, threshold: float) -> None:
    counts = categories.set_index("category").astype(float)
    totals = counts.drop(columns=["share_flagged", "estimated_share"]).sum().to_dict()
    totals |= {"share_flagged": totals["flagged"] / totals["images"]}
    totals |= {"estimated_share": (counts["estimated_share"] * counts["images"]).sum() / totals["images"]}
    session.tracker.log(params={"method": method}, metrics=totals | {"threshold": threshold})
    _log_method(session, method, totals)
    for name, metrics in counts.to_dict("index").items() if len(counts) <= MOST_CHILDREN else []:
        _log_category(session, method, str(name), metrics)


def _log_method(session: Session, method: str, metrics: Mapping[Any, float]) -> None:
    session.tracker.log(
        (method,), params=session.shared_params | {"method": method}, tags={"method": method}, metrics=metrics
    )


def _log_category(session: Session, method: str, category: str, metrics: Mapping[Any, float]) -> None:
    names = {"method": method, "category": category}
    session.tracker.log((method, category), params=session.shared_params | names, tags=names, metrics=metrics)
