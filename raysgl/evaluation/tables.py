"""The result tables, from the trials: per category, the papers' tables, and the statistics."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from raysgl.evaluation.metrics import QUALITY, SPARSITY

MEASURES = [*QUALITY, *SPARSITY]


def summarise(records: list[dict[str, Any]]) -> dict[str, pd.DataFrame]:
    """`metrics`, `means` and the rest, by name. All but two describe the first share of planted outliers."""
    trials = pd.DataFrame(records).reindex(columns=["category", "method", "train_outliers", "repeat", *MEASURES])
    share = trials["train_outliers"].iloc[0]
    main = trials[trials["train_outliers"] == share]
    metrics = main.groupby(["category", "method"], sort=False)[MEASURES].mean().reset_index()
    means = _means(main, ["method"])
    tables = {"metrics": metrics, "means": means, "trials": trials, "paired": _paired(metrics)}
    if (sparse := means[means["method"].isin(["adae", "adae-sgl", "adae-plus"])]).size:
        tables["sparsity"] = sparse[["method", "auc", "precision", "recall", "f1", *SPARSITY]]
    if trials["train_outliers"].nunique() > 1:
        tables["train-outliers"] = _means(trials, ["method", "train_outliers"]).drop(columns=list(SPARSITY))
    rounds = [
        (record["method"], number + 1, *values)
        for record in records
        if record["train_outliers"] == share and "coefficients" in record
        for number, values in enumerate(zip(record["auc_by_round"], record["coefficients"], strict=True))
    ]
    if rounds:
        table = pd.DataFrame(rounds, columns=["method", "round", "auc", "coefficient"])
        tables["rounds"] = table.groupby(["method", "round"], sort=False).mean().reset_index()
    return tables


def mean_curves(records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Each method's mean ROC curve."""
    main = [record for record in records if record["train_outliers"] == records[0]["train_outliers"]]
    methods = dict.fromkeys(record["method"] for record in main)
    return {
        method: np.mean([record["roc"] for record in main if record["method"] == method], axis=0) for method in methods
    }


def _means(trials: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Means over categories and repeats, with 95% t intervals over the repeats. One repeat gives no interval."""
    repeats = trials.groupby([*keys, "repeat"], sort=False)[MEASURES].mean().groupby(keys, sort=False)
    table = repeats.mean()
    for measure in ("auc", "f1"):
        margin = repeats[measure].sem() * stats.t.ppf(0.975, repeats.size() - 1)
        table[f"{measure}_low"], table[f"{measure}_high"] = table[measure] - margin, table[measure] + margin
    return table.reset_index()


def _paired(metrics: pd.DataFrame) -> pd.DataFrame:
    """Wilcoxon's signed-rank test of AUC over categories, for every pair of methods, with Holm's correction."""
    areas, rows = metrics.pivot(index="category", columns="method", values="auc"), []
    for first, second in itertools.combinations(metrics["method"].unique(), 2):
        gaps = (areas[first] - areas[second]).dropna().to_numpy().round(12)
        unequal = gaps[gaps != 0]
        p = (
            stats.wilcoxon(unequal, method="exact" if len(unequal) <= 50 else "asymptotic").pvalue
            if len(unequal)
            else 1.0
        )
        rows.append((first, second, gaps.mean(), (gaps > 0).sum(), (gaps < 0).sum(), p))
    table = pd.DataFrame(rows, columns=["method", "against", "auc_difference", "wins", "losses", "p_value"])
    ranked = table["p_value"].sort_values(kind="stable")
    return table.assign(p_holm=(ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1))
