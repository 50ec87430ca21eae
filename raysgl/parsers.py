"""From what a user typed, or passed, to an option's value. Each raises a ValueError that says what it wanted."""

import math
import os
from collections.abc import Callable, Iterable
from typing import Any

Parser = Callable[[Any], Any]
YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def number(low: float, high: float = math.inf, *, whole: bool = False) -> Parser:
    def parse(value: Any) -> float:
        try:
            parsed = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            parsed = math.nan
        if not (low <= parsed <= high and math.isfinite(parsed)) or (whole and parsed % 1):
            span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:.10g}"
            raise ValueError(f"a {'whole ' * whole}number {span}")
        return int(parsed) if whole else parsed

    return parse


def count(low: int, high: int) -> Parser:
    return number(low, high, whole=True)


def text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        raise ValueError("one value")
    return str(value)


def template(value: Any) -> str:
    if "{}" not in text(value):
        raise ValueError("a text with {} where the name goes")
    return text(value)


def location(value: Any) -> str:
    return os.path.expanduser(text(value))


def name(value: Any) -> str:
    return text(value).strip().lower().replace("_", "-")


def choice(*names: str) -> Parser:
    def parse(value: Any) -> str:
        if name(value) not in names:
            raise ValueError(" or ".join(names))
        return name(value)

    return parse


def switch(value: Any) -> bool:
    if name(value) not in (*YES, *NO):
        raise ValueError("true or false")
    return name(value) in YES


def several(parse: Parser) -> Parser:
    """A list, or one string with commas."""

    def parse_all(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = [part.strip() for part in value.split(",") if part.strip()]
        items = tuple(dict.fromkeys(map(parse, value if isinstance(value, Iterable) else [value])))
        if not items:
            raise ValueError("at least one value")
        return items

    return parse_all


def span(parse: Parser) -> Parser:
    """A low and a high end, or one value for both."""

    def parse_span(value: Any) -> tuple[Any, Any]:
        ends = several(parse)(value)
        if len(ends) > 2 or ends[0] > ends[-1]:
            raise ValueError("one value, or a low and a high one")
        return ends[0], ends[-1]

    return parse_span
