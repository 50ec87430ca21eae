"""Fits where `clean` cuts, on tasks of many shapes, and measures its flags against the best threshold of each task.

Arguments choose among `shapes`, `lone` and `untouched`. The default is all.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import precision_recall_curve

from benchmarks import dirty, shapes
from benchmarks.calibration import rows_of
from benchmarks.common import show
from benchmarks.dirty import DirtyTask
from raysgl.cleaning.checks.belonging import judge, odds, signals
from raysgl.cleaning.checks.belonging.unasked import PLAINLY_WRONG_ALONE, unasked_from
from raysgl.options import DEFAULT_THRESHOLD

# How much a group of tasks counts in a fit, if not once.
WEIGHTS = {
    dirty.HUMAN: 4,
    f"{dirty.HUMAN}, smaller": 2,
    dirty.SCRAPE: 2,
    dirty.FINE: 3,
    dirty.PLANTED: 6,
    "untouched": 3,
}
FALSE_FLAG_COST = 4  # of flagging all of an untouched set, where an F1 of 0 costs 1
LONE_FALSE_FLAG_COST = 14  # with nothing to compare with, a false flag is the worse mistake
PENALTY = 0.001
UNSEEN_SEEDS = (20, 21, 22)
WORST_CASES = ["flagged when clean", "left out unasked"]


@dataclass(frozen=True)
class Case:
    """`caution` is what `judge` takes off the curves' log odds."""

    task: DirtyTask
    terms: np.ndarray
    caution: np.ndarray
    mixture: odds.Mixture | None = None  # None for a lone category

    def log_odds(self, curve: np.ndarray) -> np.ndarray:
        if self.mixture is None:
            return self.terms @ curve - self.caution
        return self.mixture.log_odds(*curve.reshape(2, -1) @ self.terms.T) - self.caution

    def slopes(self, curve: np.ndarray) -> np.ndarray:
        if self.mixture is None:
            return self.terms
        of_misfiled, of_off_topic = curve.reshape(2, -1) @ self.terms.T
        gap = self.mixture.misfiled + of_misfiled - self.mixture.off_topic - of_off_topic
        share = self.mixture.classifier_weight * expit(gap)[:, None]
        return np.hstack([share * self.terms, (1 - share) * self.terms])

    def cost(self, curve: np.ndarray) -> tuple[float, np.ndarray]:
        """One less a smoothed F1, or the cost of an untouched set's flags; and its gradient."""
        flags, truth = expit(2 * self.log_odds(curve)) * self.task.mask, self.task.truth & self.task.mask
        if truth.any():
            total, found = flags.sum() + truth.sum(), flags @ truth
            cost, by_flag = 1 - 2 * found / total, 2 * found / total**2 - 2 * truth / total
        else:
            price = FALSE_FLAG_COST if self.mixture else LONE_FALSE_FLAG_COST
            cost, by_flag = price * flags.mean(), price / len(flags)
        return cost, (by_flag * 2 * flags * (1 - flags)) @ self.slopes(curve)


def prepare(task: DirtyTask) -> Case:
    task, rows, by_category = rows_of(task)
    if rows.category_count == 1:
        lone = signals.lone(rows, by_category)
        with mock.patch.object(signals, "lone", return_value=lone):
            return Case(task, odds.lone_terms(lone), odds.lone_odds(lone) - judge.judge(rows, by_category).log_odds)
    found = signals.contrast(rows, by_category)
    with mock.patch.object(signals, "contrast", return_value=found):
        caution = odds.contrasted_odds(found, rows.labels) - judge.judge(rows, by_category).log_odds
    mixture = odds.weigh(odds.off_topic_terms(found) @ odds.OFF_TOPIC_CURVE, found.misfiling.odds, rows.labels)
    return Case(task, odds.shape_terms(mixture, found.misfiling, rows.labels), caution, mixture)


def fit(cases: Sequence[Case], centre: np.ndarray) -> np.ndarray:
    groups = pd.Series([case.task.group for case in cases])
    weights = (groups.map(WEIGHTS).fillna(1) / groups.map(groups.value_counts())).to_numpy()

    def loss(curve: np.ndarray) -> tuple[float, np.ndarray]:
        costs, slopes = zip(*(case.cost(curve) for case in cases), strict=True)
        cost, slope = np.average(costs, weights=weights), np.average(slopes, axis=0, weights=weights)
        return cost + PENALTY * np.sum((curve - centre) ** 2), slope + 2 * PENALTY * (curve - centre)

    return minimize(loss, centre, jac=True, method="L-BFGS-B", options={"maxiter": 25}).x.round(2)


def figures(cases: Sequence[Case], curve_of: Callable[[Case], np.ndarray]) -> pd.DataFrame:
    rows = []
    for case in cases:
        task, log_odds = case.task, case.log_odds(curve_of(case))
        rows.append(task.measure(log_odds, log_odds >= 0))
        if task.is_clean and case.mixture is None:
            rows[-1]["left out unasked"] = np.mean(expit(log_odds) >= PLAINLY_WRONG_ALONE)
        if not task.is_clean:
            precision, recall, _ = precision_recall_curve(task.truth[task.mask], log_odds[task.mask])
            rows[-1]["below the best"] = np.max(2 * precision * recall / (precision + recall + 1e-9)) - rows[-1]["F1"]
    table = pd.DataFrame(rows)
    table["group"] = table["group"].mask(table["group"].isin([dirty.SCRAPE, dirty.FINE, "crops"]), table["dataset"])
    by_group = table.groupby("group", sort=False)
    return by_group.mean(numeric_only=True).join(
        by_group[table.columns.intersection(WORST_CASES)].max(), rsuffix=", at most"
    )


def fit_and_check(title: str, tasks: list[DirtyTask], centre: np.ndarray) -> None:
    cases = Parallel(-1)(delayed(prepare)(task) for task in tasks)
    curve = fit(cases, centre)
    left_out = {
        name: fit([case for case in cases if case.task.dataset != name], centre)
        for name in {case.task.dataset for case in cases}
    }
    show(f"{title} = {curve.tolist()}, fitted on all", figures(cases, lambda _: curve), 3)
    show("With its dataset left out", figures(cases, lambda case: left_out[case.task.dataset]), 3)


def _unreviewed(task: DirtyTask) -> dict[str, object]:
    task, rows, by_category = rows_of(task)
    verdicts = judge.judge(rows, by_category)
    probability = expit(verdicts.log_odds)
    flagged = probability >= DEFAULT_THRESHOLD
    left_out = flagged & (probability >= unasked_from(probability, verdicts.accuracy))
    figure = "flagged when clean" if task.is_clean else "F1"
    return {
        "group": "untouched" if task.is_clean else task.group,
        "flagged": task.measure(probability, flagged)[figure],
        "left out": task.measure(probability, left_out)[figure],
    }


def unreviewed_exports() -> None:
    """What an export leaves out. The constants were chosen on other draws, but `VERY_WEAK` with these in view too."""
    tasks = [task for seed in UNSEEN_SEEDS for task in shapes.shaped_tasks(seed)]
    table = pd.DataFrame(Parallel(-1)(delayed(_unreviewed)(task) for task in [*tasks, *dirty.real_tasks()]))
    shares = table[table["group"] == "untouched"].drop(columns="group")
    show(f"Shares of {len(shares)} untouched sets", shares.agg(["mean", "max"]), 3)
    print(f"Sets above 3%: {(shares > 0.03).sum().to_dict()}")
    show("F1", table[table["group"] != "untouched"].groupby("group").mean(), 3)


def main(wanted: Sequence[str]) -> None:
    if "shapes" in wanted:
        made = [*shapes.shaped_tasks(0), *shapes.crop_tasks(0), *shapes.smaller_human_tasks(dirty.real_tasks(), 0)]
        tasks = [*made, *dirty.real_tasks(), *dirty.fixed_tasks()]
        fit_and_check("SHAPE_CURVES", tasks, np.zeros(np.size(odds.SHAPE_CURVES)))
    if "lone" in wanted:
        tasks = [*dirty.lone_tasks(dirty.fixed_tasks()), *shapes.lone_tasks(0)]
        fit_and_check("LONE_CURVE", tasks, np.array([5, 0.8, -4, 0, 0, 0]))
    if "untouched" in wanted:
        unreviewed_exports()


if __name__ == "__main__":
    from benchmarks import flags  # so that the workers can import what they are sent

    flags.main(sys.argv[1:] or ["shapes", "lone", "untouched"])
