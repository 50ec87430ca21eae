"""Carrying out a plan. It is checked as a whole, against the disk, before the first file leaves its place."""

import os
from dataclasses import replace
from pathlib import Path

from raysgl.cleaning.actions import disk
from raysgl.cleaning.actions.moves import Move, Status, Step
from raysgl.cleaning.actions.places import Places
from raysgl.cleaning.actions.plan import Keeper, Plan
from raysgl.cleaning.actions.restore import move_back
from raysgl.cleaning.decisions.policy import Policy
from raysgl.data.storage.files import sha256


def rehearse(plan: Plan, places: Places) -> list[Step]:
    returning = {move.path for move in plan.returns}
    checked = _checked(
        replace(plan, moves=[move for move in plan.moves if move.path not in returning]), places, returning
    )
    again = [Step(move, Status.PLANNED) for move in plan.moves if move.path in returning]
    returns = [Step(move, Status.RETURN_PLANNED) for move in plan.returns]
    return [*returns, *_standing(plan), *again, *checked]


def carry_out(plan: Plan, places: Places, policy: Policy) -> list[Step]:
    """First the returns, since a copy may only go once its keeper is back."""
    record = places.record
    returns = move_back(plan.returns, places) if plan.returns else []
    steps = _checked(plan, places, returning=set())
    ready = [_with_link(step.move, places) for step in steps if step.status is Status.PLANNED]
    fresh = {move.path for move in ready}
    record.moves = [move for move in record.moves if move.path not in fresh or places.is_away(move)] + ready
    record.policy = policy
    record.save()
    made = _make(ready, places)
    return [*returns, *_standing(plan), *(made.get(step.move.path, step) for step in steps)]


def _standing(plan: Plan) -> list[Step]:
    return [Step(move, Status.MOVED_BEFORE) for move in plan.standing]


def _checked(plan: Plan, places: Places, returning: set[str]) -> list[Step]:
    statuses = {move.path: _status(move, places) for move in plan.moves}
    elsewhere = places.moved_files()
    for path, keeper in plan.keepers.items():
        is_safe = keeper.path in returning or _holds(elsewhere.get(keeper.path), keeper, places)
        if statuses.get(path) is Status.PLANNED and not is_safe:
            statuses[path] = Status.LAST_COPY
    removed = {move.path for move in plan.moves if statuses[move.path] is Status.PLANNED and not move.refiled}
    needed = _needed_by_links(plan, places, removed)
    for move in plan.moves:
        if statuses[move.path] is Status.PLANNED and places.data / move.path in needed:
            statuses[move.path] = Status.LINKED_TO
        is_image_left = statuses.get(move.follows, Status.PLANNED) is not Status.PLANNED
        if statuses[move.path] is Status.PLANNED and is_image_left:
            statuses[move.path] = Status.IMAGE_LEFT
    return [Step(move, statuses[move.path]) for move in plan.moves]


def _status(move: Move, places: Places) -> Status:
    ends = places.ends(move)
    if ends is None:
        return Status.OUTSIDE
    home, away = ends
    if home != places.data / move.path:
        return Status.BEHIND_LINK
    if not os.path.lexists(home):
        return Status.VANISHED
    if sha256(home) != move.content:
        return Status.CHANGED
    return Status.NAME_TAKEN if os.path.lexists(away) else Status.PLANNED


def _holds(moved_to: str | None, keeper: Keeper, places: Places) -> bool:
    """Whether DATA has the keeper, at home or refiled."""
    location = Path(moved_to) if moved_to else places.data / keeper.path
    return not location.is_relative_to(places.folder) and sha256(location) == keeper.content


def _needed_by_links(plan: Plan, places: Places, removed: set[str]) -> set[Path]:
    """The entries that something in DATA reaches through a link, and would lose."""
    needed: set[Path] = set()
    for link in disk.links_within(places.data):
        name = link.relative_to(places.data).as_posix()
        if link.is_dir():
            behind = [path for path in plan.staying if path.startswith(f"{name}/")]
            needed.update(disk.entry(places.data / path) for path in behind)
        elif name not in removed:
            needed.update(disk.hops(link))
    return needed


def _with_link(move: Move, places: Places) -> Move:
    home = places.data / move.path
    return replace(move, link=os.readlink(home)) if home.is_symlink() else move


def _make(moves: list[Move], places: Places) -> dict[str, Step]:
    """Links go before what they point to, and images before their sidecars."""
    steps: dict[str, Step] = {}
    needed: set[Path] = set()
    for move in sorted(moves, key=lambda move: (bool(move.follows), not move.link)):
        home, away = places.ends(move) or (None, None)
        if home is None or away is None:
            steps[move.path] = Step(move, Status.OUTSIDE)
        elif home in needed:
            steps[move.path] = Step(move, Status.LINKED_TO)
        elif move.follows in steps and steps[move.follows].status is not Status.MOVED:
            steps[move.path] = Step(move, Status.IMAGE_LEFT)
        else:
            try:
                disk.move_file(home, away)
                steps[move.path] = Step(move, Status.MOVED)
            except OSError as error:
                steps[move.path] = Step(move, Status.FAILED, str(error.strerror))
                needed.update(disk.hops(home))
    return steps
