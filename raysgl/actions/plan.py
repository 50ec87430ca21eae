"""From an outcome to moves: those to make, those that are made, and those to undo."""

import os
import posixpath
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from raysgl.actions.moves import Move
from raysgl.actions.places import Places
from raysgl.actions.sidecars import Folders
from raysgl.checks.findings import NO_IMAGE
from raysgl.data.dataset import category_name
from raysgl.data.layout import IMAGE_FOLDERS
from raysgl.data.splits import split_in
from raysgl.decisions.decide import Action, Outcome
from raysgl.storage.files import sha256


@dataclass(frozen=True)
class Keeper:
    path: str
    content: str


@dataclass
class Plan:
    returns: list[Move] = field(default_factory=list)
    standing: list[Move] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)  # each sidecar after its image
    keepers: dict[str, Keeper] = field(default_factory=dict)  # by the path of a copy that is to go
    staying: list[str] = field(default_factory=list)  # the paths of the images that remain in DATA


def make_plan(outcome: Outcome, places: Places) -> Plan:
    """Only images that the run knows are brought back. The rest of the record is left to `restore`."""
    images = outcome.images
    homes = _CategoryFolders(images[~images["reference"]], places.data)
    wanted = {row.path: row for row in images[images["action"] != Action.KEEP.value].itertuples()}
    plan = Plan(staying=images["path"][images["action"] != Action.REMOVE.value].tolist())
    made = places.made_moves()
    known = set(images["path"][images["path"].isin([move.path for move in made])])
    unwanted = {move.path for move in made if move.path in known and not _serves(move, wanted.get(move.path), homes)}
    for move in made:
        (plan.returns if (move.follows or move.path) in unwanted else plan.standing).append(move)

    folders = Folders()
    for path in images["path"][images["path"].isin(unwanted)]:
        folders.claim((places.data / path).parent, posixpath.basename(path))
    for move in places.record.moves:  # a name stays reserved for its image's return
        folders.claim((places.data / move.path).parent, posixpath.basename(move.path))
    standing = {move.path for move in plan.standing}
    for row in wanted.values():
        if row.path in standing:
            continue
        move = _move_of(row, homes, places.data, folders)
        plan.moves += [move, *_sidecar_moves(move, places.data, folders, plan.returns)]
        if row.keeper != NO_IMAGE:
            plan.keepers[row.path] = Keeper(images["path"].iloc[row.keeper], images["content"].iloc[row.keeper])
    return plan


class _CategoryFolders:
    """A category's folder within an image's own split."""

    def __init__(self, images: pd.DataFrame, data: Path) -> None:
        self._data = data
        self._names: dict[str, str] = {}
        self._by_parent: dict[tuple[str, str], str] = {}
        directories = images["path"].str.replace(r"/?[^/]*$", "", regex=True)
        for _, fellows in images.assign(directory=directories).groupby(["split", "category"]):
            row = next(fellows.itertuples())
            parent, name = self._split(row)
            inner = posixpath.basename(row.directory)
            is_in_one_inner = fellows["directory"].nunique() == 1 and row.directory == posixpath.join(
                parent, name, inner
            )
            if is_in_one_inner and inner.lower() in {*IMAGE_FOLDERS, name.lower()}:  # as in cat/images/ or cat/cat/
                name = f"{name}/{inner}"
            self._names[row.category] = self._by_parent[parent, row.category] = name

    def for_refiling(self, row: Any) -> str:
        parent, own = self._split(row)
        name = self._by_parent.get((parent, row.destination)) or self._names.get(row.destination) or row.destination
        below = row.path.removeprefix(posixpath.join(parent, own, "")).split("/")[:-1]
        is_split_below = row.split and below and split_in(below[0]) == row.split  # as in cat/train/
        return posixpath.join(parent, name, *below[: bool(is_split_below and not split_in(parent))])

    @staticmethod
    def _split(row: Any) -> tuple[str, str]:
        """The folders above an image's category folder, and that folder's name."""
        folders = row.path.split("/")[:-1]
        first = 1 if row.split and len(folders) > 1 and split_in(folders[0]) == row.split else 0
        for depth in range(first, len(folders)):
            if category_name(folders[depth]) == row.category:
                return "/".join(folders[:depth]), folders[depth]
        return "/".join(folders), ""


def _serves(move: Move, row: Any, homes: _CategoryFolders) -> bool:
    if row is None or move.refiled != (row.action == Action.REFILE):
        return False
    return not move.refiled or posixpath.dirname(move.to) == homes.for_refiling(row)


def _move_of(row: Any, homes: _CategoryFolders, data: Path, folders: Folders) -> Move:
    move = Move(row.path, row.path, False, row.content, row.why)
    if row.action != Action.REFILE:
        return move
    to = PurePosixPath(homes.for_refiling(row), posixpath.basename(row.path))
    while not folders.is_free(data / to.parent, to.name):
        to = to.with_stem(f"{to.stem}-{row.content[:8]}")
    folders.claim(data / to.parent, to.name)
    return replace(move, to=str(to), refiled=True)


def _sidecar_moves(move: Move, data: Path, folders: Folders, returns: list[Move]) -> list[Move]:
    """A sidecar that another image shares stays with that one."""
    image, to = data / move.path, PurePosixPath(move.to)
    returning = {earlier.path: earlier.content for earlier in returns if earlier.follows == move.path}
    moves = []
    for sidecar in dict.fromkeys(folders.sidecars_of(image)):
        path = str(PurePosixPath(move.path).with_name(sidecar.name_beside(image.name)))
        is_here = path in returning or os.path.lexists(data / path)
        if is_here and (sidecar.by_whole_name or not folders.shares_stem(image)):
            content = returning.get(path) or sha256(data / path)
            new_path = str(to.with_name(sidecar.name_beside(to.name)))
            moves.append(Move(path, new_path, move.refiled, content, "goes with its image", follows=move.path))
    return moves
