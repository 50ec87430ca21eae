"""Undoing moves. No file is overwritten, and none is deleted unless its bytes are at home in a file of their own."""

import os
from collections.abc import Sequence
from pathlib import Path

from raysgl.cleaning.actions import disk
from raysgl.cleaning.actions.moves import Move, Status, Step
from raysgl.cleaning.actions.places import Places
from raysgl.data.storage.files import sha256


def move_back(moves: Sequence[Move], places: Places) -> list[Step]:
    """Undo some of the record's moves. What cannot be put back stays in the record."""
    steps = {move: _undo(move, places) for move in reversed(moves)}
    record = places.record
    record.moves = [move for move in record.moves if move not in steps or _is_pending(steps[move])]
    record.save()
    return [steps[move] for move in moves]


def _is_pending(step: Step) -> bool:
    """A refiled image that is not found may be in another run's quarantine."""
    return step.status.is_left or (step.status is Status.GONE and step.move.refiled)


def _undo(move: Move, places: Places) -> Step:
    ends = places.ends(move)
    if ends is None:
        return Step(move, Status.OUTSIDE)
    try:
        return Step(move, _bring_home(move, *ends))
    except OSError as error:
        return Step(move, Status.FAILED, str(error.strerror))


def _bring_home(move: Move, home: Path, away: Path) -> Status:
    disk.partial_of(away).unlink(missing_ok=True)
    disk.partial_of(home).unlink(missing_ok=True)
    if not os.path.lexists(away):
        return Status.IN_PLACE if os.path.lexists(home) else Status.GONE
    if os.path.lexists(home):
        return _settle_two_names(move, home, away)
    is_our_link = bool(move.link) and away.is_symlink()
    if move.refiled and not move.follows and not is_our_link and sha256(away) != move.content:
        return Status.CHANGED
    disk.move_file(away, home, move.link)
    return Status.RESTORED


def _settle_two_names(move: Move, home: Path, away: Path) -> Status:
    """A move was cut off after its copy, or the user has changed something."""
    if os.path.samestat(home.lstat(), away.lstat()):  # one file, seen by two paths
        return Status.IN_PLACE
    if home.is_symlink() or away.is_symlink():
        is_spare = home.is_symlink() and away.is_symlink() and disk.pointee(home) == disk.pointee(away)
    else:
        is_spare = sha256(home) == sha256(away) == move.content
    if not is_spare:
        return Status.HOME_TAKEN
    away.unlink()
    return Status.IN_PLACE
