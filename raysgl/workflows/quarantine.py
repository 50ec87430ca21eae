"""`quarantine` and `restore`."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

import pandas as pd

from raysgl.cleaning import flags
from raysgl.cleaning.quarantine import Move, Quarantine, plan_moves
from raysgl.errors import RaysglError
from raysgl.storage.files import is_url
from raysgl.storage.lock import locked
from raysgl.storage.run import QUARANTINE, RunFolder


def quarantine(
    run: str, *, apply: bool, refile: bool, duplicates: bool, decisions: str | None, to: str | None
) -> pd.DataFrame:
    with _opened(run, to, writing=apply) as place:
        scores = place.run.read_table("scores.csv")
        if decisions:
            scores = flags.apply_decisions(scores, flags.read_decisions(decisions))
        moves = plan_moves(scores, refile=refile, duplicates=duplicates)
        statuses = place.move_aside(moves) if apply else [place.check(move) or "planned" for move in moves]
        return _table(place, zip(moves, statuses, strict=True))


def restore(run: str) -> pd.DataFrame:
    with _opened(run, None, writing=True) as place:
        return _table(place, place.move_back() if place.run.exists(QUARANTINE) else [])


@contextmanager
def _opened(location: str, to: str | None, *, writing: bool) -> Iterator[Quarantine]:
    run, summary = RunFolder.finished(location)
    data = summary["data"]
    if summary["command"] != "clean":
        raise RaysglError(f"{run} is a {summary['command']} run, which flags no files. Give a run of `raysgl clean`.")
    if not data["is_folder"] or is_url(data["location"]) or is_url(run.location):
        raise RaysglError(
            "Quarantine is only for a DATA and a RUN that are folders on disk. Use the run's kept.csv instead."
        )
    with locked(run.location) if writing else nullcontext():
        yield Quarantine(run, summary["id"], data["location"], to)


def _table(place: Quarantine, outcomes: Iterable[tuple[Move, str]]) -> pd.DataFrame:
    rows = [
        (move.path, posixpath.join(place.data if move.refiled else place.folder, move.to), move.why, status)
        for move, status in outcomes
    ]
    return pd.DataFrame(rows, columns=["path", "to", "reason", "status"])
