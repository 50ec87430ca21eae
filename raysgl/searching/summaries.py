"""The result tables, from the trials: per category, the papers' tables, and the statistics."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from raysgl.detectors.registry import ENSEMBLE, METHODS
from raysgl.searching.metrics import AT_THRESHOLD, BY_PIXEL, QUALITY, SPARSITY
from raysgl.searching.records import Trial, Weights

MEASURES = [*QUALITY, *SPARSITY]
LATER_MEASURES = [*AT_THRESHOLD, *BY_PIXEL]  # each is a column only where some trial has it
KEYS = ["category", "method", "train_outliers", "repeat"]


def measures_in(table: pd.DataFrame) -> list[str]:
    return [*MEASURES, *(name for name in LATER_MEASURES if name in table)]


def chosen_method(names: Sequence[str]) -> str:
    return next((name for name in METHODS if name in names), names[0])


def summarise(
    records: Sequence[Trial], weights: Weights, *, has_negatives: bool, chosen: str
) -> dict[str, pd.DataFrame]:
    """`metrics`, `means` and the rest, by name. All but two describe the first share of planted outliers.

    The summaries say which share that is, in their column `train_outliers`.
    """
    rows = [{key: getattr(trial, key) for key in KEYS} | trial.measures for trial in records]
    trials = pd.DataFrame(rows)
    trials = trials.reindex(columns=[*KEYS, *measures_in(trials)])
    share = records[0].train_outliers
    main = trials[trials["train_outliers"] == share]
    metrics = main.groupby(["category", "method"], sort=False)[measures_in(main)].mean().reset_index()
    means = _means(main, ["method"])
    means["saw_negatives"] = [int(has_negatives and _uses_negatives(name, weights)) for name in means["method"]]
    means["ensemble_weight"] = means["method"].map(weights).astype(float)

    tables = {"means": means, "paired": _paired(metrics, chosen)}
    if (sparse := means[means["method"].isin(["adae", "adae-sgl", "adae-plus", "adae-oe"])]).size:
        tables["sparsity"] = sparse[["method", "auc", "precision", "recall", "f1", *SPARSITY]]
    if (rounds := _rounds([trial for trial in records if trial.train_outliers == share])).size:
        tables["rounds"] = rounds
    if weights:
        members = pd.DataFrame(weights.items(), columns=["method", "weight"]).sort_values("weight", ascending=False)
        tables["ensemble"] = members.assign(
            saw_negatives=[int(_uses_negatives(name, {})) for name in members["method"]]
        )
    tables = {name: table.assign(train_outliers=share) for name, table in tables.items()}
    later = measures_in(trials)[len(MEASURES) :]
    tables["means"] = tables["means"].drop(columns=later).join(means[later])  # a new column goes last
    if trials["train_outliers"].nunique() > 1:
        tables["train-outliers"] = _means(trials, ["method", "train_outliers"]).drop(columns=list(SPARSITY))
    return tables | {"metrics": metrics, "trials": trials}


def mean_curves(trials: Sequence[Trial]) -> dict[str, np.ndarray]:
    """Each method's mean ROC curve."""
    main = [trial for trial in trials if trial.train_outliers == trials[0].train_outliers and trial.roc]
    methods = dict.fromkeys(trial.method for trial in main)
    return {method: np.mean([trial.roc for trial in main if trial.method == method], axis=0) for method in methods}


def _uses_negatives(name: str, weights: Weights) -> bool:
    members = list(weights) if name == ENSEMBLE else [name]
    return any(member in METHODS and METHODS[member].detector.uses_negatives for member in members)


def _rounds(trials: Sequence[Trial]) -> pd.DataFrame:
    rows = [
        (trial.method, number + 1, area, coefficient)
        for trial in trials
        for number, (area, coefficient) in enumerate(zip(trial.auc_by_round, trial.coefficients, strict=True))
    ]
    table = pd.DataFrame(rows, columns=["method", "round", "auc", "coefficient"])
    return table.groupby(["method", "round"], sort=False).mean().reset_index()


def _means(trials: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Means over categories and repeats, with 95% t intervals over the repeats. One repeat gives no interval."""
    repeats = trials.groupby([*keys, "repeat"], sort=False)[measures_in(trials)].mean().groupby(keys, sort=False)
    table = repeats.mean()
    for measure in ("auc", "f1"):
        margin = repeats[measure].sem() * stats.t.ppf(0.975, repeats.size() - 1)
        table[f"{measure}_low"] = (table[measure] - margin).clip(0, 1)
        table[f"{measure}_high"] = (table[measure] + margin).clip(0, 1)
    return table.reset_index()


def _paired(metrics: pd.DataFrame, chosen: str) -> pd.DataFrame:
    """Wilcoxon's signed-rank test of AUC over categories, for the chosen method against each other one.

    `p_holm` has Holm's correction.
    """
    areas = metrics.pivot(index="category", columns="method", values="auc")
    rows = []
    for other in metrics["method"].unique():
        gaps = (areas[chosen] - areas[other]).dropna().to_numpy().round(12)
        if other != chosen and len(gaps):
            rows.append((chosen, other, gaps.mean(), (gaps > 0).sum(), (gaps < 0).sum(), _p_value(gaps[gaps != 0])))
    table = pd.DataFrame(rows, columns=["method", "against", "auc_difference", "wins", "losses", "p_value"])
    ranked = table["p_value"].sort_values(kind="stable")
    return table.assign(p_holm=(ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1))


def _p_value(gaps: np.ndarray) -> float:
    if not len(gaps):
        return 1.0
    return float(stats.wilcoxon(gaps, method="exact" if len(gaps) <= 50 else "asymptotic").pvalue)
