"""Filling the page templates. Everything that a user named is escaped."""

import base64
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
import pandas as pd

from raysgl.detectors.registry import METHODS

MOST_ROWS = 200


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("raysgl.report", "assets"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"table": html_table, "base64": lambda data: base64.b64encode(data).decode()}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(most_rows=MOST_ROWS, **values).encode()


def html_table(table: pd.DataFrame) -> str:
    shown = table.head(MOST_ROWS).dropna(axis="columns", how="all")
    shown = shown.rename(columns=lambda name: name.replace("_", " "))
    return shown.to_html(index=False, border=0, na_rep="", float_format="{:.4f}".format, escape=True)


def review_page(name: str, data: Mapping[str, Any] | None) -> bytes:
    """Without `data`, the page asks its server. Its modules are inlined through an import map, so none is built."""
    modules = {
        file.name.removesuffix(".js"): "data:text/javascript;base64," + base64.b64encode(file.read_bytes()).decode()
        for file in sorted(
            resources.files("raysgl.report").joinpath("assets/review").iterdir(), key=lambda file: file.name
        )
        if file.name.endswith(".js")
    }
    return render("review/page.html", name=name, data=data, import_map={"imports": modules})


def search_page(summary: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], plots: Mapping[str, bytes]) -> bytes:
    means = tables["means"].sort_values("auc", ascending=False)
    descriptions = {name: method.description for name, method in METHODS.items()}
    overview = means.assign(
        saw_negatives=means["saw_negatives"].map({1: "yes", 0: ""}),
        what_it_is=means["method"].map(lambda name: descriptions.get(name, "Your own detector")),
    )
    overview = overview.drop(columns=["input_sparsity", "hidden_sparsity", "precision", "recall", "train_outliers"])
    by_category = tables["metrics"].pivot(index="category", columns="method", values="auc")[means["method"]]
    tables = {**tables, "overview": overview, "by_category": by_category.rename_axis(columns=None).reset_index()}
    return render("search.html", summary=summary, tables=tables, plots=plots, planted=means["train_outliers"].iloc[0])
