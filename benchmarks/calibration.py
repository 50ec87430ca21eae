"""Fits the curves of `misfiled` and `off-topic`, and measures each on datasets that its fit left out.

Arguments choose among `off-topic`, `ablation` and `names`. The default is all.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks import dirty
from benchmarks.common import data_folder, show
from benchmarks.dirty import DirtyTask
from raysgl.cleaning.checks.belonging import name_odds, odds, signals
from raysgl.cleaning.checks.belonging.rows import Rows
from raysgl.numerics import unit_rows

# How much each group of tasks counts in a fit, and how much more a missed outlier costs than a false flag.
WEIGHTS = {dirty.HUMAN: 1, dirty.SCRAPE: 3, dirty.FINE: 4, dirty.PLANTED: 6, dirty.MADE: 2}
MISS_COST = 1.5
TERMS = ("neighbours", "votes", "centre", "distance", "tightness")


@dataclass(frozen=True)
class Case:
    """A task in the order of its rows, and what the curve is applied to."""

    task: DirtyTask
    labels: np.ndarray
    terms: np.ndarray
    misfiled_odds: np.ndarray
    found: signals.Signals

    def probability(self, curve: np.ndarray) -> np.ndarray:
        return expit(odds.weigh(self.terms @ curve, self.misfiled_odds, self.labels).log_odds())


def rows_of(task: DirtyTask) -> tuple[DirtyTask, Rows, signals.ByCategory]:
    """The task comes back in the rows' order."""
    rng = np.random.default_rng(0)
    members = [rng.permutation(np.flatnonzero(task.filed == name)) for name in np.unique(task.filed)]
    rows = Rows.prepare(lambda positions: task.features[positions], members, normalize=True)
    task = replace(task.subset(np.concatenate(members)), features=np.empty((len(rows), 0)))

    def by_category(function: Callable[..., Any], arguments: Callable[[int], Any]) -> list[Any]:
        return [function(*arguments(category)) for category in range(rows.category_count)]

    return task, rows, by_category


def prepare(task: DirtyTask) -> Case:
    task, rows, by_category = rows_of(task)
    found = signals.contrast(rows, by_category)
    return Case(task, rows.labels, odds.off_topic_terms(found), found.misfiling.odds, found)


def fit(cases: Sequence[Case], start: Sequence[float], without: int | None = None) -> np.ndarray:
    counts = pd.Series([case.task.group for case in cases]).value_counts()

    def loss(curve: np.ndarray) -> float:
        total = 0.0
        for case in cases:
            chance, truth = case.probability(curve)[case.task.mask], case.task.truth[case.task.mask]
            surprise = -np.where(truth, MISS_COST * np.log(chance + 1e-4), np.log(1 - chance + 1e-4))
            total += WEIGHTS[case.task.group] / counts[case.task.group] * surprise.mean()
        return total

    bounds = [(0, 0) if term == without else (None, None) for term in range(len(start))]
    return minimize(loss, start, method="L-BFGS-B", bounds=bounds, options={"maxiter": 10}).x


def figures(cases: Sequence[Case], curves: Sequence[np.ndarray]) -> pd.DataFrame:
    chances = [case.probability(curve) for case, curve in zip(cases, curves, strict=True)]
    rows = [case.task.measure(chance, chance >= 0.5) for case, chance in zip(cases, chances, strict=True)]
    return pd.DataFrame(rows).groupby("group", sort=False).mean(numeric_only=True)


def fit_and_check(title: str, cases: list[Case], start: Sequence[float]) -> np.ndarray:
    datasets = sorted({case.task.dataset for case in cases})
    subsets = [cases, *([case for case in cases if case.task.dataset != name] for name in datasets)]
    curve, *others = Parallel(-1)(delayed(fit)(subset, start) for subset in subsets)
    left_out = [others[datasets.index(case.task.dataset)] for case in cases]
    tables = {"fitted on all": figures(cases, [curve] * len(cases)), "its dataset left out": figures(cases, left_out)}
    show(f"{title} = {tuple(curve.round(2).tolist())}", pd.concat(tables, axis=1), 3)
    return curve


def suggestions(cases: list[Case], curve: np.ndarray) -> None:
    parts = []
    for case in cases:
        weighed = odds.weigh(case.terms @ curve, case.misfiled_odds, case.labels).log_odds()
        is_right = np.unique(case.task.filed)[case.found.misfiling.alternative] == case.task.actual
        table = pd.DataFrame(odds.suggestion_terms(case.found, weighed)).assign(
            right=is_right, dataset=case.task.dataset, group=case.task.group
        )
        parts.append(table[(weighed >= 0) & case.task.mask])
    table = pd.concat(parts, ignore_index=True)
    terms = table.drop(columns=["right", "dataset", "group"]).to_numpy()
    model = LogisticRegression(fit_intercept=False)
    for name in table["dataset"].unique():
        rows = (table["dataset"] == name).to_numpy()
        table.loc[rows, "made"] = (
            model.fit(terms[~rows], table["right"][~rows]).predict_proba(terms[rows])[:, 1] >= odds.SURE
        )
    model.fit(terms, table["right"])
    made = table[table["made"].astype(bool)].groupby("group")["right"].agg(["size", "sum", "mean"])
    show(f"SUGGESTION_CURVE = {tuple(model.coef_[0].round(2).tolist())}. Each dataset left out", made, 3)


def ablation(cases: list[Case]) -> None:
    """Each row is fitted anew without one part."""
    variants: dict[str, tuple[list[Case], int | None]] = {"as it is": (cases, None)}
    variants |= {f"no {name}": (cases, term) for term, name in enumerate(TERMS)}
    variants["no misfiled odds"] = ([replace(case, misfiled_odds=0 * case.misfiled_odds) for case in cases], None)
    curves = Parallel(-1)(delayed(fit)(changed, odds.OFF_TOPIC_CURVE, term) for changed, term in variants.values())
    tables = {
        name: figures(changed, [curve] * len(changed)).stack().dropna()
        for (name, (changed, _)), curve in zip(variants.items(), curves, strict=True)
    }
    never = np.array([*[0] * len(TERMS), -30])
    tables["misfiled odds alone"] = figures(cases, [never] * len(cases)).stack().dropna()
    show("Ablation", pd.DataFrame(tables).T, 3)


def name_cosines(task: DirtyTask) -> np.ndarray:
    """Every image's cosines to the names and the controls."""
    from raysgl.cleaning.checks.belonging.names import names_model, prompts_for
    from raysgl.cleaning.options import CleanOptions
    from raysgl.compute.local import LocalPool
    from raysgl.compute.progress import Progress
    from raysgl.data.formats.folders import read_folder
    from raysgl.data.reading import Reading
    from raysgl.features.embedding import embed_dataset
    from raysgl.features.text import embed_texts
    from raysgl.options import CacheOptions

    model = names_model(CleanOptions())
    listed = read_folder(str(data_folder() / "real" / task.dataset / "images"), Reading())
    images = embed_dataset(listed, model, CacheOptions().cache, LocalPool(), Progress())
    rows = pd.Series(images.table.index, images.table["path"])[task.paths].to_numpy()
    asked = [*np.unique(task.filed), *name_odds.CONTROLS]
    texts = embed_texts(model, prompts_for(asked, None))
    return unit_rows(images.take(rows)) @ unit_rows(texts.reshape(len(asked), -1, texts.shape[1]).mean(axis=1)).T


def fit_names(cases: list[Case]) -> None:
    """There are two scrapes, so each is measured by a curve from the other alone."""
    cosines = [name_cosines(case.task) for case in cases]
    before = [odds.contrasted_odds(case.found, case.labels) for case in cases]
    terms = []
    for case, matrix, log_odds in zip(cases, cosines, before, strict=True):
        queues = [np.flatnonzero(case.labels == label) for label in range(case.labels.max() + 1)]
        typical, _ = name_odds.try_names(matrix.__getitem__, [rows[np.argsort(-log_odds[rows])] for rows in queues])
        terms.append(name_odds.name_terms(matrix[:, : len(typical)], case.labels, typical, log_odds)[case.task.mask])

    def curve_of(numbers: list[int]) -> np.ndarray:
        units = np.array([50, 50, 1, 3])  # so that the penalty treats the terms alike
        truth = np.concatenate([cases[n].task.truth[cases[n].task.mask] for n in numbers])
        model = LogisticRegression(fit_intercept=False, class_weight={True: MISS_COST, False: 1})
        return model.fit(np.concatenate([terms[n] for n in numbers]) * units, truth).coef_[0] * units

    rows = []
    for number, case in enumerate(cases):
        for fitted, numbers in {"both": [0, 1], "the other": [1 - number]}.items():
            named = name_odds.consult_names(cosines[number].__getitem__, case.labels, before[number], curve_of(numbers))
            about = {
                "fitted on": fitted,
                "looked at": named.looked_at / len(case.labels),
                "names used": named.trusted.mean(),
            }
            rows.append(case.task.measure(named.log_odds, named.log_odds >= 0) | about)
    show(
        f"names.CURVE = {tuple(curve_of([0, 1]).round(2).tolist())}",
        pd.DataFrame(rows).drop(columns=["group", "task"]),
        3,
    )


def main() -> None:
    wanted = set(sys.argv[1:]) or {"off-topic", "ablation", "names"}
    cases = Parallel(-1)(
        delayed(prepare)(task) for task in [*dirty.real_tasks(), *dirty.fixed_tasks(), *dirty.made_tasks(0)]
    )
    if "off-topic" in wanted:
        suggestions(cases, fit_and_check("OFF_TOPIC_CURVE", cases, odds.OFF_TOPIC_CURVE))
    if "ablation" in wanted:
        ablation(cases)
    if "names" in wanted:
        fit_names([case for case in cases if case.task.group == dirty.SCRAPE])


if __name__ == "__main__":
    from benchmarks import calibration  # so that the workers can import what they are sent

    calibration.main()
