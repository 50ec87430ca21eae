"""What goes to MLflow. A run, its methods and their categories all use the same metric keys."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from raysgl.runs.session import Session
from raysgl.runs.tracking.tracker import MOST_CHILDREN
from raysgl.searching.records import Trial
from raysgl.searching.summaries import measures_in


def log_trials(session: Session, categories: int, trials: list[Trial]) -> None:
    """One category's trials of one method."""
    if categories <= MOST_CHILDREN:
        main = [trial.measures for trial in trials if trial.train_outliers == trials[0].train_outliers]
        means = {key: sum(measures[key] for measures in main) / len(main) for key in main[0]}
        _log_category(session, trials[0].method, trials[0].category, means)


def log_means(session: Session, tables: Mapping[str, pd.DataFrame], chosen: str) -> None:
    """Each method's means. The parent gets those of the chosen method, and every method's AUC under its name."""
    means = tables["means"].set_index("method")[measures_in(tables["means"])].to_dict("index")
    for method, metrics in means.items():
        _log_method(session, str(method), metrics)
    areas = {f"auc_{method}": metrics["auc"] for method, metrics in means.items()}
    session.tracker.log(params={"method": chosen}, metrics=means[chosen] | areas)


def _log_method(session: Session, method: str, metrics: Mapping[Any, float]) -> None:
    session.tracker.log(
        (method,), params=session.shared_params | {"method": method}, tags={"method": method}, metrics=metrics
    )


def _log_category(session: Session, method: str, category: str, metrics: Mapping[Any, float]) -> None:
    names = {"method": method, "category": category}
    session.tracker.log((method, category), params=session.shared_params | names, tags=names, metrics=metrics)
