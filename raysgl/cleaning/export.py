"""`export`: the cleaned dataset as a new folder."""

from collections import Counter
from pathlib import Path

import pandas as pd

from raysgl.cleaning import current
from raysgl.cleaning.actions.box_export import export_boxes
from raysgl.cleaning.actions.export import MASKS, ORIGINALS, Exported, export_images
from raysgl.cleaning.cleaned import Choices, disk_of, open_cleaned, warn_of_emptied
from raysgl.cleaning.decisions.decide import Action, decide
from raysgl.cleaning.results import ExportResult, still_in
from raysgl.compute.progress import Progress
from raysgl.data.backbone import decoding_of
from raysgl.data.dataset import Dataset
from raysgl.data.items import pictures_among
from raysgl.data.reading import Reading
from raysgl.data.sources import Source
from raysgl.errors import RaysglError, some_of
from raysgl.urls import is_url


def export(run: str, to: str, choices: Choices, data: Source | None, *, copy: bool, quiet: bool) -> ExportResult:
    progress = Progress(quiet=quiet)
    with open_cleaned(run, progress, writing=False) as cleaned:
        dataset = current.list_again(cleaned, data, keep_cells=True)
        target = _checked_target(to, dataset)
        if data is None and cleaned.origin and cleaned.origin.left_behind(cleaned.run.location):
            progress.warn(f"{cleaned.run} is a copy without its DATA, so {dataset.root} is read. --data names another.")
        current.check_boxes_judged(cleaned, dataset)
        current.check_unchanged(cleaned, dataset)
        policy = cleaned.policy(choices)
        has_hashes = cleaned.summary["backbone"] is not None  # else `content` is the hash of a vector
        disk = disk_of(cleaned.evidence, dataset.locate, dataset.root, verify=has_hashes, dead=dataset.broken)
        decided = cleaned.decided(choices.decisions)
        cleaned.check_plan(choices, decided)
        outcome = decide(cleaned.evidence, decided.by_item, policy, disk)
        own = pictures_among(outcome.items[~outcome.items["reference"]])
        stays = (own["action"] != Action.REMOVE.value) & own["readable"]
        current.check_contents(cleaned, dataset, own[~stays])
        warn_of_emptied(outcome, progress)

        if dataset.annotations:
            reading = Reading.of(cleaned.reading_options())
            return export_boxes(outcome, dataset, reading, target, progress, copy=copy)

        is_there = own["path"].isin(dataset.table["path"])
        images = _with_cells(own[stays & is_there], dataset)
        decoding = decoding_of(cleaned.summary["backbone"])
        exported = export_images(
            images if has_hashes else images.assign(content=""), dataset, target, decoding, progress, copy=copy
        )

    problems = dict(dataset.skipped)
    lost = [(path, problems.get(path, "no longer there")) for path in own["path"][stays & ~is_there]]
    skipped = pd.DataFrame([*lost, *exported.skipped], columns=["path", "reason"])
    unused = _unused(dataset, own, skipped)
    _tell(exported, skipped, unused, target, progress)
    summary = {
        "command": "export",
        "images": len(exported.table),
        "removed": int((~stays).sum()),
        "refiled": len(outcome.with_action(Action.REFILE)),
        "skipped": len(skipped),
        "sidecars": exported.sidecars,
        "masks": exported.masks,
        "converted": exported.converted,
        "unused": len(unused),
        "remarks": exported.remarks,
        **still_in(outcome),
    }
    return ExportResult(out=str(target), summary=summary, skipped=skipped, metadata=exported.table, unused=unused)


def _checked_target(to: str, dataset: Dataset) -> Path:
    if is_url(to):
        raise RaysglError("--to must be a folder on disk. Export there, and then upload it.")
    target = Path(to).resolve()
    folder = dataset.root if dataset.is_folder else None
    if folder and not is_url(folder) and target.is_relative_to(Path(folder).resolve()):
        raise RaysglError(f"{to} is inside DATA, where it would pass for a category. Give --to a folder beside it.")
    return target


def _with_cells(images: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    listed = dataset.table[dataset.table.columns.intersection([*current.KEY, "cells"])]
    cells = {row[:3]: row[3] for row in listed.itertuples(index=False, name=None) if len(row) > 3}
    return images.assign(cells=[cells.get(key, {}) for key in images[current.KEY].itertuples(index=False, name=None)])


def _unused(dataset: Dataset, judged: pd.DataFrame, reported: pd.DataFrame) -> pd.DataFrame:
    """What DATA holds that is neither in the export nor removed from it."""
    paths, known = set(judged["path"].tolist()), set(reported["path"].tolist())
    rows = [(path, why) for path, why in dataset.skipped if path not in known]
    rows += [(path, "the run could not use it") for path in dataset.table["path"].tolist() if path not in paths]
    return pd.DataFrame(rows, columns=["path", "reason"])


def _tell(exported: Exported, skipped: pd.DataFrame, unused: pd.DataFrame, target: Path, progress: Progress) -> None:
    for path, problem in skipped.head(10).itertuples(index=False):
        progress.warn(f"Not exported: {path}: {problem}")
    for reason, count in Counter(unused["reason"]).most_common(10):
        paths = unused["path"][unused["reason"] == reason]
        progress.warn(f"Not used, and not exported: {some_of(paths, 3)} ({count}: {reason})")
    if exported.masks:
        progress.info(f"{exported.masks} masks are in {target}-{MASKS}, since a loader would take them for pictures.")
    if exported.converted:
        progress.warn(
            f"{exported.converted} images were converted to PNG, which ImageFolder reads. A loader sees their first "
            f"frame and at most three bands. Their own files are in {target}-{ORIGINALS}."
        )
    for remark in exported.remarks:
        progress.warn(remark)
