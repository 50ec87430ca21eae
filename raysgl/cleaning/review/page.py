"""The review page, from the plain modules in `assets`."""

from collections.abc import Mapping
from typing import Any

from raysgl.web.pages import render


def review_page(name: str, data: Mapping[str, Any] | None) -> bytes:
    """Without `data`, the page asks its server."""
    return render([__package__], "page.html", name=name, data=data)
