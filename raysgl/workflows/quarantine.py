"""`quarantine` and `restore`."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from raysgl.actions.listings import check_unlisted
from raysgl.actions.moves import Status, Step
from raysgl.actions.places import Places
from raysgl.actions.plan import make_plan
from raysgl.actions.quarantine import carry_out, rehearse
from raysgl.actions.record import Record, records_in_folder
from raysgl.actions.restore import move_back
from raysgl.data.dataset import Filing
from raysgl.decisions.decide import Action
from raysgl.errors import RaysglError
from raysgl.progress import Progress
from raysgl.storage.files import is_url
from raysgl.storage.lock import locked
from raysgl.storage.run import MARKER, SUMMARY, RunFolder
from raysgl.workflows import current
from raysgl.workflows.cleaned import CleanedRun, open_cleaned, warn_of_emptied

COLUMNS = ["path", "to", "reason", "status"]


def quarantine(
    run: str, *, apply: bool, refile: bool, duplicates: bool, kinds: Any, decisions: str | None, to: str | None
) -> pd.DataFrame:
    progress = Progress()
    with open_cleaned(run, progress, writing=apply) as cleaned:
        record = cleaned.record()
        current.check_own_data(cleaned)
        if to is not None and Path(to).resolve() != record.folder:
            if record.moves:
                raise RaysglError(
                    f"{run} already has images in {record.folder}. Leave out --to, or restore them first."
                )
            record.folder = Path(to).resolve()
        record.check_places()
        dataset = current.list_again(cleaned)
        current.check_no_boxes(dataset, "quarantine")
        current.check_unchanged(cleaned, dataset)
        policy = cleaned.policy(refile=refile, duplicates=duplicates, kinds=kinds)
        decided = cleaned.decided(decisions)
        outcome = cleaned.outcome(decided, policy, verify=True)
        warn_of_emptied(outcome, progress)
        if dataset.filing is Filing.TABLE and len(outcome.with_action(Action.REFILE)):
            raise RaysglError("DATA's labels are in a table, which moving a file cannot change. Use `raysgl export`.")
        places = Places(record)
        plan = make_plan(outcome, places, dataset.sidecars)
        moving = [move.path for move in plan.moves if not move.follows]
        current.check_contents(cleaned, dataset, outcome.images[outcome.images["path"].isin(moving)])
        check_unlisted(dataset, moving)
        if not apply:
            return _table(places, rehearse(plan, places))
        cleaned.save_decisions(decided)
        steps = carry_out(plan, places, policy)
        cleaned.refresh(decided)
        return _table(places, steps)


def restore(location: str) -> pd.DataFrame:
    """`location` is a run or, if that is lost, its quarantine folder."""
    records = [] if is_url(location) or RunFolder(location).exists(MARKER) else records_in_folder(Path(location))
    if records:
        return pd.concat([_restore_from_folder(record) for record in records], ignore_index=True)
    with open_cleaned(location, Progress(), writing=True) as cleaned:
        record = cleaned.record()
        current.check_own_data(cleaned)
        table = _restore(record)
        if len(table):
            cleaned.refresh(cleaned.decided())
        return table


def _restore_from_folder(record: Record) -> pd.DataFrame:
    with locked(record.run.location) if record.run else nullcontext():
        table = _restore(record)
        if record.run and record.run.exists(SUMMARY):
            cleaned = CleanedRun(record.run, record.run.summary(), Progress())
            cleaned.refresh(cleaned.decided())
        return table


def _restore(record: Record) -> pd.DataFrame:
    record.check_places()
    places = Places(record)
    return _table(places, move_back(list(record.moves), places))


def _table(places: Places, steps: Iterable[Step]) -> pd.DataFrame:
    """`attrs["failed"]` counts the moves that the system refused."""
    steps = list(steps)
    rows = [(step.move.path, places.shown(step.move), step.move.why, step.description) for step in steps]
    table = pd.DataFrame(rows, columns=COLUMNS)
    table.attrs["failed"] = sum(step.status is Status.FAILED for step in steps)
    return table
