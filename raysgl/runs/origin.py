"""Finding DATA again after the project's folder was renamed or copied."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raysgl.data.storage.files import with_slashes
from raysgl.urls import is_url

SAMPLE_PATHS = 20


@dataclass(frozen=True)
class Relocation:
    """Whatever lay near `old` now lies as near `new`."""

    old: str = ""
    new: str = ""

    def __call__(self, location: str) -> str:
        if self.old == self.new or is_url(location):
            return location
        try:
            return with_slashes(os.path.normpath(os.path.join(self.new, os.path.relpath(location, self.old))))
        except ValueError:  # on another Windows drive, and so not near
            return location


@dataclass(frozen=True)
class Origin:
    """Where DATA was, as a record in the folder `anchor` has it."""

    source: str  # the folder or file that the user named
    root: str  # where relative paths start
    anchor: str
    sample_paths: Sequence[str]  # a few of its paths, to tell it from another folder of the same name

    @classmethod
    def of(cls, source: str, root: str, anchor: str, paths: Sequence[str]) -> "Origin":
        step = max(1, len(paths) // SAMPLE_PATHS)
        return cls(source, root, anchor, list(paths[::step][:SAMPLE_PATHS]))

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Origin":
        return cls(record["source"], record["root"], record["anchor"], record["witnesses"])

    def to_json(self) -> dict[str, Any]:
        return {"source": self.source, "root": self.root, "anchor": self.anchor, "witnesses": self.sample_paths}

    def relocation(self, anchor: str) -> Relocation:
        """How DATA has moved, given that the record is now in `anchor`. It may have moved alone, or with DATA."""
        if any(map(is_url, (self.source, self.anchor, anchor))) or same_place(self.anchor, anchor):
            return Relocation()
        together = Relocation(self.anchor, anchor)
        return together if self.is_found_by(together) else Relocation()

    def is_found_by(self, relocation: Relocation) -> bool:
        """A run has folders above it wherever it goes, so one of those must also hold some of DATA's files."""
        if not os.path.exists(relocation(self.source)):
            return False
        is_above_the_run = Path(self.anchor).is_relative_to(self.source)
        recognised = any(Path(relocation(self.root), path).exists() for path in self.sample_paths)
        return recognised or not is_above_the_run or not os.path.exists(self.source)

    def left_behind(self, anchor: str) -> str:
        """If the record was copied to `anchor`, and DATA was not: where DATA would be there. Else ""."""
        if is_url(self.source) or same_place(self.anchor, anchor) or not os.path.exists(self.anchor):
            return ""
        nearby = Relocation(self.anchor, anchor)(self.source)
        is_left = self.seen_from(anchor).source == self.source and not same_place(nearby, self.source)
        return nearby if is_left else ""

    def moved(self, relocation: Relocation, anchor: str) -> "Origin":
        return Origin(relocation(self.source), relocation(self.root), anchor, self.sample_paths)

    def seen_from(self, anchor: str) -> "Origin":
        return self.moved(self.relocation(anchor), anchor)


def same_place(one: str | Path, other: str | Path) -> bool:
    try:
        return str(one) == str(other) or os.path.samefile(one, other)
    except OSError:
        return False
