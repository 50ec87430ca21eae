"""Detectors that the user brings to `methods`, as objects or as `module:Class`."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from raysgl.errors import RaysglError, describe
from raysgl.options import listed, plain_name

PREFIX = "own-"


@dataclass(frozen=True)
class OwnMethod:
    """A run stores only its name, from which no code can be imported."""

    name: str
    estimator: Any

    def __str__(self) -> str:
        return self.name


def method_list(value: Any) -> tuple[str | OwnMethod, ...]:
    methods: dict[str, str | OwnMethod] = {}
    for item in [value] if hasattr(value, "fit") else listed(value):
        if isinstance(item, str) and ":" not in item:
            methods[plain_name(item)] = plain_name(item)
            continue
        estimator = _estimator(item)
        label = stem = PREFIX + type(estimator).__name__.lower()
        while label in methods:
            label = f"{stem}-{sum(known.startswith(stem) for known in methods) + 1}"
        methods[label] = OwnMethod(label, estimator)
    return tuple(methods.values())


def _estimator(item: Any) -> Any:
    try:
        found = pkgutil.resolve_name(item) if isinstance(item, str) else item
        estimator = found() if isinstance(found, type) and hasattr(found, "fit") else found
    except Exception as error:
        raise RaysglError(f"Cannot make the method {item}: {describe(error)}.") from error
    can_score = any(hasattr(type(estimator), method) for method in ("score_samples", "decision_function"))
    if not hasattr(estimator, "fit") or not can_score:
        raise RaysglError(
            f"The method {item} is no detector: it needs `fit`, and `score_samples` or `decision_function`."
        )
    return estimator
