"""Where a record's files are. Every path that a record names is confined to DATA and the quarantine folder."""

import os
from pathlib import Path

import pandas as pd

from raysgl.cleaning.actions import disk
from raysgl.cleaning.actions.moves import Move
from raysgl.cleaning.actions.record import Record
from raysgl.cleaning.decisions.survivors import Disk
from raysgl.data import containers
from raysgl.data.items import NO_ITEM
from raysgl.data.storage.files import sha256, with_slashes
from raysgl.urls import is_url


class Places:
    def __init__(self, record: Record) -> None:
        self.record, self.data, self.folder = record, record.data, record.folder

    def ends(self, move: Move) -> tuple[Path, Path] | None:
        """The file's entry at home, and away. None if either leads outside."""
        home = _within(self.data, move.path)
        away = _within(self.data if move.refiled else self.folder, move.to)
        return (home, away) if home and away else None

    def is_away(self, move: Move) -> bool:
        ends = self.ends(move)
        return ends is not None and os.path.lexists(ends[1])

    def made_moves(self) -> list[Move]:
        return [move for move in self.record.moves if self.is_away(move)]

    def shown(self, move: Move) -> str:
        return str((self.data if move.refiled else self.folder) / move.to)

    def current_moves(self) -> list[Move]:
        """For each path whose file is away, its latest move. A file that has come under the same name ends that."""
        latest = {move.path: move for move in self.made_moves()}
        return [move for move in latest.values() if not os.path.lexists(self.data / move.path)]

    def moved_files(self) -> dict[str, str]:
        """Where each moved file is now, by its path."""
        bases = {True: self.record.origin.root, False: with_slashes(self.folder)}
        return {move.path: f"{bases[move.refiled]}/{move.to}" for move in self.current_moves()}


def _within(base: Path, name: str) -> Path | None:
    found = disk.entry(base / name)
    return found if ".." not in Path(name).parts and found.parent.is_relative_to(base) else None


def related_images(findings: pd.DataFrame) -> list[int]:
    """The images that others may be removed for, and those others."""
    related = findings[findings["other"] != NO_ITEM]
    return sorted({*related["item"].tolist(), *related["other"].tolist()})


def look_at_disk(items: pd.DataFrame, locations: list[str], root: str, *, verify: bool) -> Disk:
    """`items` are some of the evidence's, at `locations`. Without `verify`, a file that is there counts as whole."""
    missing, links = set(), set()
    real_root = os.path.realpath(root)
    for item, content, location in zip(items.index.tolist(), items["content"], locations, strict=True):
        if is_url(location) or containers.member_at(location):
            continue
        if (sha256(location) != content) if verify else not os.path.exists(location):
            missing.add(item)
        direct = os.path.normpath(real_root + location.removeprefix(root))
        is_inside = location.startswith(f"{root}/")
        if os.path.islink(location) or (is_inside and os.path.realpath(location) != direct):
            links.add(item)
    return Disk(frozenset(missing), frozenset(links))
