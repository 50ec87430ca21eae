"""report.html of a search or an evaluation."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from raysgl.data.backbone import Backbone, decoding_of
from raysgl.features.backbones import short_name
from raysgl.options import MachineOptions, TaskName, TrackingOptions
from raysgl.scoring import gallery as gallery_package
from raysgl.scoring.gallery.page import page_data
from raysgl.scoring.gallery.records import Gallery
from raysgl.searching.results import describe_choice
from raysgl.searching.task_defaults import BY_TASK
from raysgl.web.pages import render, without_place

OF_THE_MACHINE = (*MachineOptions.model_fields, *TrackingOptions.model_fields, "cache_dir", "quiet", "verbose")
COLUMNS = {
    TaskName.DEFECTS: ["pixel_auc", "aupro"],
    TaskName.CATEGORIES: ["f1", "f1_at_threshold", "weight_sparsity", "saw_negatives", "ensemble_weight"],
}


def search_page(
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    plots: Mapping[str, bytes],
    descriptions: Mapping[str, str],
    gallery: Gallery,
) -> bytes:
    task, means = summary["config"]["task"], tables["means"].sort_values("auc", ascending=False)
    overview = means.assign(saw_negatives=means["saw_negatives"].map({1: "yes", 0: ""}))
    overview = overview.reindex(columns=["method", "auc", "recall_at_threshold", "false_alarms", *COLUMNS[task]])
    overview["what_it_is"] = means["method"].map(lambda name: descriptions.get(name, "Your own detector"))
    overview = overview.dropna(axis="columns", how="all")
    by_category = tables["metrics"].pivot(index="category", columns="method", values="auc")[means["method"]]
    singular, plural = ("product", "products") if task == TaskName.DEFECTS else ("category", "categories")
    data, backbone = summary["data"], Backbone.from_json(summary["backbone"])
    about = [
        f"{data['images']:,} pictures of {data['categories']} {singular if data['categories'] == 1 else plural}",
        short_name(backbone) if backbone else "ready-made features",
        f"{summary['method']}, {summary['model_bytes'] / 1e6:.2g} MB for each {singular}",
    ]
    return render(
        [__package__, gallery_package.__name__],
        "search.html",
        name=data["name"],
        about=" · ".join(about),
        plural=plural,
        summary=summary,
        tables={**tables, "overview": overview, "by_category": by_category.rename_axis(columns=None).reset_index()},
        plots=plots,
        options=_options_in_use(summary),
        choice=describe_choice(summary),
        planted=means["train_outliers"].iloc[0],
        gallery=page_data(gallery, decoding_of(summary["backbone"])),
    )


def _options_in_use(summary: Mapping[str, Any]) -> dict[str, str]:
    """Those that shaped the result, with what the search chose. Where the run was made is not the page's to tell."""
    config, chosen = summary["config"], summary["knee"] | (summary["point"] or {})
    unused = {*BY_TASK[config["task"]].unused, *OF_THE_MACHINE, "point"}
    used = {key: chosen.get(key, value) for key, value in config.items() if key not in unused and value is not None}
    texts = {key: ", ".join(map(str, value)) if isinstance(value, list) else str(value) for key, value in used.items()}
    return {key: without_place(text) for key, text in texts.items()}
