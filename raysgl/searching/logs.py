"""What goes to MLflow. A run, its methods and their categories all use the same metric keys."""

from collections.abc import Collection, Mapping
from typing import Any

from sklearn.base import BaseEstimator

from raysgl.options import Options
from raysgl.runs.session import Session
from raysgl.runs.tracking.tracker import MOST_CHILDREN
from raysgl.searching.records import Trial

Settings = Mapping[str, Any]
CHOSEN = ("lambda", "mu", "hidden", "negative_weight", "point")  # what a search may choose in place of the options
PUBLIC_NAMES = {"lam": "lambda", "n_rounds": "rounds"}
NO_SETTINGS = ("device", "novelty", "random_state", "contamination")


def log_options(session: Session, options: Options, unused: Collection[str] = ()) -> None:
    """Those that the command works with. What it goes on to choose is logged then."""
    given = options.record(fixed_only=True)
    left_out = {*CHOSEN, *unused}
    session.tracker.log(
        params={key: value for key, value in given.items() if value is not None and key not in left_out}
    )


def settings_of(detector: BaseEstimator) -> dict[str, Any]:
    """What it is trained with, under the options' names."""
    plain = {
        key: value for key, value in detector.get_params(deep=False).items() if isinstance(value, int | float | str)
    }
    return {PUBLIC_NAMES.get(key, key): value for key, value in plain.items() if key not in NO_SETTINGS}


def log_trials(session: Session, categories: int, trials: list[Trial], settings: Settings) -> None:
    """One category's trials of one method."""
    method, category = trials[0].method, trials[0].category
    params = {**session.shared_params, **settings, "method": method}
    session.tracker.log((method,), params=params, tags={"method": method})
    if categories <= MOST_CHILDREN:
        main = [trial.measures for trial in trials if trial.train_outliers == trials[0].train_outliers]
        means = {key: sum(measures[key] for measures in main) / len(main) for key in main[0]}
        names = {"method": method, "category": category}
        session.tracker.log((method, category), params=params | names, tags=names, metrics=means)


def log_means(session: Session, summary: Mapping[str, Any]) -> dict[str, float]:
    """Each method's means. The parent gets the served model's figures, which are returned, and every method's AUC."""
    means, chosen = summary["means"], summary["method"]
    for method, metrics in means.items():
        session.tracker.log((method,), metrics=metrics)
    of_model = means[chosen] | {key: summary[key] for key in ("seconds_a_picture", "model_bytes")}
    areas = {f"auc_{method}": metrics["auc"] for method, metrics in means.items() if "auc" in metrics}
    tags = {"false_alarms_wanted": summary["false_alarms"]} if summary["false_alarms"] else {}
    session.tracker.log(
        params={"method": chosen} | weight_params(summary["ensemble"]), tags=tags, metrics=of_model | areas
    )
    return of_model


def weight_params(weights: Mapping[str, float]) -> dict[str, float]:
    return {f"weight_{member}": weight for member, weight in weights.items()}
