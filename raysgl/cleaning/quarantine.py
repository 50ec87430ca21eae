"""`quarantine` and `restore`."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from raysgl.cleaning import current
from raysgl.cleaning.actions.listings import check_unlisted
from raysgl.cleaning.actions.moves import Status, Step
from raysgl.cleaning.actions.places import Places
from raysgl.cleaning.actions.plan import make_plan
from raysgl.cleaning.actions.quarantine import carry_out, rehearse
from raysgl.cleaning.actions.record import Record, records_in_folder
from raysgl.cleaning.actions.restore import move_back
from raysgl.cleaning.cleaned import Choices, CleanedRun, open_cleaned, save_decisions, warn_of_emptied
from raysgl.cleaning.decisions.decide import Action
from raysgl.cleaning.results import about_the_unsure, still_in
from raysgl.compute.progress import Progress
from raysgl.data.dataset import Filing
from raysgl.errors import RaysglError
from raysgl.runs.files import MARKER, SUMMARY
from raysgl.runs.folder import RunFolder
from raysgl.urls import is_url

COLUMNS = ["path", "to", "reason", "status"]


def quarantine(run: str, choices: Choices, *, apply: bool, to: str | None) -> pd.DataFrame:
    progress = Progress()
    with open_cleaned(run, progress, writing=apply) as cleaned:
        if "box" in cleaned.evidence.items:
            raise RaysglError(
                "Moving files would part pictures from their boxes. Use `raysgl export`, which keeps both."
            )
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
        current.check_boxes_judged(cleaned, dataset)
        current.check_unchanged(cleaned, dataset)
        policy = cleaned.policy(choices)
        decided = cleaned.decided(choices.decisions)
        cleaned.check_plan(choices, decided)
        outcome = cleaned.outcome(decided, policy, verify=True)
        warn_of_emptied(outcome, progress)
        if unsure := still_in(outcome)["unsure"]:
            progress.warn(f"DATA keeps {about_the_unsure(unsure)}")
        if dataset.filing is Filing.TABLE and len(outcome.with_action(Action.REFILE)):
            raise RaysglError("DATA's labels are in a table, which moving a file cannot change. Use `raysgl export`.")
        places = Places(record)
        plan = make_plan(outcome, places, dataset.sidecars)
        moving = [move.path for move in plan.moves if not move.follows]
        current.check_contents(cleaned, dataset, outcome.items[outcome.items["path"].isin(moving)])
        check_unlisted(dataset, moving)
        if not apply:
            return _table(places, rehearse(plan, places))
        save_decisions(cleaned.run, decided, cleaned.evidence)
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
    with record.run.locked() if record.run else nullcontext():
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
