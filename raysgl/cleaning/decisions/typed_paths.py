"""The paths that people type into a decisions file: with backslashes, in another letter case, or from above DATA."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from raysgl.cleaning.decisions.log import Decision


def with_listed_paths(decisions: Sequence[Decision], paths: pd.Series, root: str | None) -> list[Decision]:
    """A path that can mean only one of `paths`, which no other row names, becomes that. `root` is DATA's folder."""
    written = pd.Series([decision.path for decision in decisions], dtype=str)
    unknown = set(written[~written.isin(paths)]) - {""}
    if not unknown:
        return list(decisions)
    listed = defaultdict(set)
    for path in paths[~paths.isin(written)].tolist():
        listed[_plain(path)].add(path)
    folder = _plain(root or "").rpartition("/")[2]
    meant = {}
    for path in unknown:
        found = set().union(*(listed.get(form, ()) for form in _forms(_plain(path), folder)))
        if len(found) == 1:
            meant[path] = found.pop()
    return [replace(decision, path=meant.get(decision.path, decision.path)) for decision in decisions]


def _forms(path: str, folder: str) -> list[str]:
    """The path, and what follows DATA's own name in it."""
    parts = path.split("/")
    return [path, *("/".join(parts[place + 1 :]) for place, part in enumerate(parts) if folder and part == folder)]


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removeprefix("./")
