"""Filling the page templates. Everything that a user named is escaped."""

import base64
from typing import Any

import jinja2
import pandas as pd

MOST_ROWS = 200


def render(package: str, template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "assets"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"table": html_table, "base64": lambda data: base64.b64encode(data).decode()}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(most_rows=MOST_ROWS, **values).encode()


def html_table(table: pd.DataFrame) -> str:
    shown = table.head(MOST_ROWS).dropna(axis="columns", how="all")
    shown = shown.rename(columns=lambda name: name.replace("_", " "))
    return shown.to_html(index=False, border=0, na_rep="", float_format="{:.4f}".format, escape=True)
