"""The review page, from the plain modules in `assets`."""

import base64
from collections.abc import Mapping
from importlib import resources
from typing import Any

from raysgl.pages import render


def review_page(name: str, data: Mapping[str, Any] | None) -> bytes:
    """Without `data`, the page asks its server. Its modules are inlined through an import map, so none is built."""
    assets = sorted(resources.files(__package__).joinpath("assets").iterdir(), key=lambda file: file.name)
    modules = {
        file.name.removesuffix(".js"): "data:text/javascript;base64," + base64.b64encode(file.read_bytes()).decode()
        for file in assets
        if file.name.endswith(".js")
    }
    return render([__package__], "page.html", name=name, data=data, import_map={"imports": modules})
