"""Filling the page templates. Everything that a user named is escaped."""

import base64
import ntpath
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import pandas as pd

MOST_ROWS = 200


def render(packages: Sequence[str], template: str, **values: Any) -> bytes:
    """Templates are looked for in each package's `assets`, and then in the shared ones.

    The modules in all of those are inlined through an import map, so none is built.
    """
    packages = [*packages, __package__]
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(package, "assets") for package in packages])
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"table": html_table, "base64": _base64}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return (
        environment.get_template(template)
        .render(most_rows=MOST_ROWS, import_map=_import_map(packages), **values)
        .encode()
    )


def _import_map(packages: Sequence[str]) -> dict[str, dict[str, str]]:
    files = [file for package in packages for file in resources.files(package).joinpath("assets").iterdir()]
    modules = {file.name.removesuffix(".js"): file.read_bytes() for file in files if file.name.endswith(".js")}
    return {"imports": {name: f"data:text/javascript;base64,{_base64(modules[name])}" for name in sorted(modules)}}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def html_table(table: pd.DataFrame) -> str:
    shown = table.head(MOST_ROWS).dropna(axis="columns", how="all")
    shown = shown.assign(path=shown["path"].map(without_place)) if "path" in shown else shown
    shown = shown.rename(columns=lambda name: name.replace("_", " "))
    return shown.to_html(index=False, border=0, na_rep="", float_format="{:.4f}".format, escape=True)


def without_place(path: str) -> str:
    """A page is shared, so it does not say where on its maker's machine a file lies."""
    is_absolute = path.startswith("/") or ntpath.splitdrive(path)[0]
    return "/".join(path.replace("\\", "/").split("/")[-2:]) if is_absolute else path
