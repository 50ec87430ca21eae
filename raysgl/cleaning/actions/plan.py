"""From an outcome to moves: those to make, those that are made, and those to undo."""

import os
import posixpath
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from raysgl.cleaning.actions.category_folders import CategoryFolders
from raysgl.cleaning.actions.moves import Move
from raysgl.cleaning.actions.places import Places
from raysgl.cleaning.decisions.decide import Action, Outcome
from raysgl.data.items import NO_ITEM
from raysgl.data.sidecars import Sidecar, Sidecars
from raysgl.data.storage.files import sha256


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


def make_plan(outcome: Outcome, places: Places, sidecars: Sidecars) -> Plan:
    """Only images that the run knows are brought back. The rest of the record is left to `restore`."""
    items = outcome.items
    planner = _Planner(outcome, places, sidecars)
    plan = Plan(staying=items["path"][items["action"] != Action.REMOVE.value].tolist())
    made = places.current_moves()
    known = set(items["path"][items["path"].isin([move.path for move in made])])
    unwanted = {move.path for move in made if move.path in known and not planner.still_serves(move)}
    for move in made:
        comes_back = not unwanted.isdisjoint([move.follows or move.path, *planner.owners.get(move.path, ())])
        (plan.returns if comes_back else plan.standing).append(move)

    standing = {move.path: move for move in plan.standing}
    returning = {move.path: move.content for move in plan.returns}
    planned = set(standing)
    for row in planner.wanted.values():
        move = standing.get(row.path) or planner.move_of(row)
        for step in [move, *planner.sidecar_moves(move, row)]:
            if step.path not in planned:
                planned.add(step.path)
                content = step.content or returning.get(step.path) or sha256(places.data / step.path)
                plan.moves.append(replace(step, content=content))
        if row.keeper != NO_ITEM and row.path not in standing:
            plan.keepers[row.path] = Keeper(items["path"].loc[row.keeper], items["content"].loc[row.keeper])
    return plan


class _Planner:
    """Where each file is to go. A `row` is one of the outcome's images."""

    def __init__(self, outcome: Outcome, places: Places, sidecars: Sidecars) -> None:
        items = outcome.items
        self.wanted = {row.path: row for row in items[items["action"] != Action.KEEP.value].itertuples()}
        self.owners = defaultdict(list)  # by a sidecar's path
        for item, own in sidecars.items():
            for sidecar in own:
                self.owners[sidecar.path].append(item)
        self._places, self._sidecars = places, sidecars
        self._categories = CategoryFolders(items[~items["reference"]])
        self._stems = _Stems()
        for move in places.record.moves:  # a name stays reserved for its image's return
            self._stems.claim(places.data / move.path)
        self._returning = {move.to for move in places.current_moves()}

    def still_serves(self, move: Move) -> bool:
        row = self.wanted.get(move.path)
        if row is None or move.refiled != (row.action == Action.REFILE):
            return False
        return not move.refiled or posixpath.dirname(move.to) == self._categories.for_refiling(row)

    def move_of(self, row: Any) -> Move:
        """Under its own name, or else under one that is free for it and for its sidecars."""
        refiled = row.action == Action.REFILE
        folder = self._categories.for_refiling(row) if refiled else posixpath.dirname(row.path)
        to = PurePosixPath(folder, posixpath.basename(row.path))
        move = Move(row.path, str(to), refiled, row.content, row.why)
        while not self._is_free(move, row):
            to = to.with_stem(f"{to.stem}-{row.content[:8]}")
            move = replace(move, to=str(to))
        if refiled:
            self._stems.claim(self._places.data / to)
        return move

    def sidecar_moves(self, move: Move, row: Any) -> list[Move]:
        """A sidecar that several images share goes only if all of them leave DATA."""
        moves = []
        for sidecar in self._sidecars.get(move.path, ()):
            owners = self.owners[sidecar.path]
            to = self._place_of(sidecar, move, row)
            is_free_to_go = len(owners) == 1 or all(map(self._leaves, owners))
            if is_free_to_go and not (move.refiled and to == sidecar.path):
                moves.append(Move(sidecar.path, to, move.refiled, "", "goes with its image", follows=move.path))
        return moves

    def _place_of(self, sidecar: Sidecar, move: Move, row: Any) -> str:
        folder = posixpath.dirname(sidecar.path)
        if move.refiled and folder == posixpath.dirname(move.path):
            folder = posixpath.dirname(move.to)
        elif move.refiled:
            folder = self._categories.mirrored(folder, row)
        return posixpath.join(folder, sidecar.name_beside(posixpath.basename(move.to)))

    def _leaves(self, path: str) -> bool:
        return path in self.wanted and self.wanted[path].action == Action.REMOVE

    def _is_free(self, move: Move, row: Any) -> bool:
        if move.refiled and not self._stems.is_free(self._places.data / move.to):
            return False
        base = self._places.data if move.refiled else self._places.folder
        targets = [step.to for step in (move, *self.sidecar_moves(move, row))]
        return not any(os.path.lexists(base / to) for to in targets if move.refiled or to not in self._returning)


class _Stems:
    """The stems in use in each folder, in any letter case. A name with one of them would take over its sidecars."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, set[str]] = {}

    def claim(self, path: Path) -> None:
        self._of(path.parent).add(path.stem.casefold())

    def is_free(self, path: Path) -> bool:
        return self._of(path.parent).isdisjoint([path.stem.casefold(), path.name.casefold()])

    def _of(self, folder: Path) -> set[str]:
        if folder not in self._by_folder:
            self._by_folder[folder] = {path.stem.casefold() for path in folder.glob("*")}
        return self._by_folder[folder]
