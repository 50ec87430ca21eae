"""What `search` and `evaluate` return."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from raysgl.results import Result


@dataclass(repr=False, kw_only=True)
class SearchResult(Result):
    """From `search` and `evaluate`. The tables are the CSV files of the same names; `evaluate` has no front."""

    metrics: pd.DataFrame
    means: pd.DataFrame
    front: pd.DataFrame | None
    candidates: pd.DataFrame | None

    @property
    def knee(self) -> dict[str, float]:
        return self.summary["knee"]

    def _overview(self) -> pd.DataFrame:
        if self.summary["config"]["task"] == "defects":
            columns = ["method", "auc", "recall_at_threshold", "false_alarms", "pixel_auc", "aupro"]
            return self.means.reindex(columns=columns).dropna(axis="columns", how="all")
        quality = ["auc", "auc_low", "auc_high", "f1", "f1_at_threshold"]
        table = self.means[["method", *quality, "weight_sparsity", "saw_negatives", "ensemble_weight"]]
        table = table.assign(saw_negatives=table["saw_negatives"].map({1: "yes", 0: ""}))
        return table.sort_values("auc", ascending=False).dropna(axis="columns", how="all")

    def _opening(self) -> list[str]:
        return self.summary["conclusion"]

    def _lines(self) -> list[str]:
        settings = f"lambda = {self.knee['lambda']:.4g}, mu = {self.knee['mu']:.3f}"
        if point := self.summary["point"]:
            settings += f", {describe_point(point)}"
        place = "Knee" if self.summary["config"].get("pick") == "knee" else "Pick"
        what = "Penalty" if self.front is None else f"{place} of {self.summary['candidates']} candidates"
        planted = self.means["train_outliers"].iloc[0]
        training = [f"The table is for training sets with {planted:.0%} planted outliers."] if planted else []
        return [*training, f"{what}: {settings}", f"Report: {self.out}/report.html"]


def describe_point(point: Mapping[str, Any]) -> str:
    if "size" not in point:
        return f"{point['hidden']} hidden units, negative weight {point['negative_weight']:.3g}"
    return (
        f"{point['hidden']} units a round, layers {point['layers'][0]} to {point['layers'][-1]}, {point['size']} pixels"
    )
