"""What `search` and `evaluate` return."""

from collections.abc import Mapping, Sequence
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
        quality = ["auc", "auc_low", "auc_high", "f1", "f1_at_threshold", "recall_at_threshold", "false_alarms"]
        table = self.means.reindex(columns=["method", *quality, "weight_sparsity", "saw_negatives", "ensemble_weight"])
        table = table.assign(saw_negatives=table["saw_negatives"].map({1: "yes", 0: ""}))
        return table.sort_values("auc", ascending=False).dropna(axis="columns", how="all")

    def _opening(self) -> list[str]:
        first, *rest = self.summary["conclusion"]
        return [first, self.summary["answer"], *rest]

    def _lines(self) -> list[str]:
        planted = self.means["train_outliers"].iloc[0]
        training = [f"The table is for training sets with {planted:.0%} planted outliers."] if planted else []
        return [*training, describe_choice(self.summary), f"Report: {self.out}/report.html"]


def describe_member(backbone: str, size: int, layers: Sequence[int]) -> str:
    return f"{backbone} at {size} pixels" + f", layers {layers[0]} to {layers[-1]}" * (len(layers) > 1)


def describe_choice(summary: Mapping[str, Any]) -> str:
    settings, point = ["lambda = {lambda:.4g}, mu = {mu:.3f}".format_map(summary["knee"])], summary["point"]
    if point and "size" in point:
        members = (describe_member(one["backbone"], one["size"], one["layers"]) for one in point["members"])
        settings = [f"{' + '.join(members)}; {settings[0]}", f"{point['hidden']} units a round"]
    elif point:
        settings += [f"{point['hidden']} hidden units", f"negative weight {point['negative_weight']:.3g}, for adae-oe"]
    place = "Knee" if summary["config"].get("pick") == "knee" else "Pick"
    what = f"{place} of {summary['candidates']} candidates" if "candidates" in summary else "Penalty"
    return f"{what}: {', '.join(settings)}"
