"""The one table of checks. Their kinds reach the tables, the page, MLflow and `--kinds` from here."""

from collections.abc import Iterable

import pandas as pd

from raysgl.cleaning.checks.base import Check
from raysgl.cleaning.checks.belonging.check import BelongingCheck
from raysgl.cleaning.checks.blank import BlankCheck
from raysgl.cleaning.checks.boxes.check import BoxCheck
from raysgl.cleaning.checks.boxes.kinds import BOX_KINDS
from raysgl.cleaning.checks.copies.check import CopyCheck
from raysgl.cleaning.checks.findings import Kind
from raysgl.cleaning.checks.quality import QualityCheck
from raysgl.cleaning.checks.unreadable import UnreadableCheck
from raysgl.errors import unknown

CHECKS: list[type[Check]] = [
    BelongingCheck,
    BlankCheck,
    UnreadableCheck,
    QualityCheck,
    CopyCheck,
    BoxCheck,
]


def all_kinds() -> dict[str, Kind]:
    return {kind.name: kind for check in CHECKS for kind in check.kinds}


def kinds_for(items: pd.DataFrame) -> dict[str, Kind]:
    """Those that a run's tables and its page list."""
    return {name: kind for name, kind in all_kinds().items() if "box" in items or kind not in BOX_KINDS}


def known_kinds(names: Iterable[str]) -> frozenset[str]:
    for name in (chosen := frozenset(names)):
        if name not in all_kinds():
            raise unknown("kind", name, all_kinds())
    return chosen
