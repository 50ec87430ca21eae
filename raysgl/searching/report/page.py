"""report.html of a search or an evaluation."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from raysgl.pages import render
from raysgl.searching.results import describe_point


def search_page(
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    plots: Mapping[str, bytes],
    descriptions: Mapping[str, str],
) -> bytes:
    means = tables["means"].sort_values("auc", ascending=False)
    overview = means.assign(
        saw_negatives=means["saw_negatives"].map({1: "yes", 0: ""}),
        what_it_is=means["method"].map(lambda name: descriptions.get(name, "Your own detector")),
    )
    overview = overview.drop(columns=["input_sparsity", "hidden_sparsity", "precision", "recall", "train_outliers"])
    by_category = tables["metrics"].pivot(index="category", columns="method", values="auc")[means["method"]]
    tables = {**tables, "overview": overview, "by_category": by_category.rename_axis(columns=None).reset_index()}
    return render(
        __package__,
        "search.html",
        summary=summary,
        tables=tables,
        plots=plots,
        point=summary["point"] and describe_point(summary["point"]),
        planted=means["train_outliers"].iloc[0],
    )
