"""An export is read back before it appears, and compared with its plan."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from raysgl.data.annotations import Annotations, Box, Changes
from raysgl.data.dataset import Dataset
from raysgl.data.formats.listing import IMAGE_SUFFIXES
from raysgl.data.reading import Reading
from raysgl.data.sources import open_data
from raysgl.errors import RaysglError

SLACK, SLACK_IN_SHARES = 1.01, 1e-3  # of a corner that was rounded
_WITH_PATHS = (".yaml", ".yml", ".data", ".txt")


def prove_folders(folder: Path, planned: Collection[str]) -> None:
    """As a loader of folders sees it: every picture counts, under the split and the class that its path names."""
    found = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES}
    if unplanned := found.difference(planned):
        raise _differs(f"{min(unplanned)} is there, and not planned")
    if missing := set(planned) - found:
        raise _differs(f"{min(missing)} is missing")


def prove_boxes(
    source: Path, dataset: Dataset, changes: Changes, reading: Reading, rewritten: Mapping[str, bytes]
) -> None:
    """`source` is the export's folder or table."""
    assert dataset.annotations is not None
    _check_paths(dataset, changes, rewritten)
    planned = {path: _planned(dataset.annotations, path, changes) for path in changes.exported}
    if not any(planned.values()):
        return
    written = open_data(str(source), reading.model_copy(update={"boxes": True, "images": None, "exclude": None}))
    assert written.annotations is not None
    before, after = (dict(zip(one.table["path"], one.table["split"], strict=True)) for one in (dataset, written))
    if unplanned := after.keys() - set(changes.exported.values()):
        raise _differs(f"{min(unplanned)} is there, and not planned")
    for path, place in changes.exported.items():
        if place not in after and (planned[path] or source.is_dir()):  # a table has no row for a picture without boxes
            raise _differs(f"{place} is missing")
        if after.get(place, before[path]) != before[path]:
            raise _differs(f"{place} is in the split {after[place]!r}, and not in {before[path]!r}")
        boxes = [box for box in written.annotations.boxes.get(place, []) if not box.problem]
        if not _are_alike(planned[path], boxes, SLACK_IN_SHARES if dataset.annotations.in_shares else SLACK):
            raise _differs(f"the boxes of {place} are not those that were decided")


def _planned(annotations: Annotations, path: str, changes: Changes) -> list[Box]:
    """Those that make sense."""
    boxes = annotations.boxes.get(path, [])
    if edit := changes.edits.get(path):
        for position, name in edit.relabelled.items():
            boxes = [*boxes[:position], Box(name, boxes[position].corners), *boxes[position + 1 :]]
        boxes = [box for position, box in enumerate(boxes) if position not in edit.removed]
        sides = edit.size * 2 if annotations.in_shares else 1
        boxes += [box._replace(corners=tuple(np.divide(box.corners, sides))) for box in edit.added]
    return [box for box in boxes if not box.problem]


def _are_alike(planned: list[Box], found: list[Box], slack: float) -> bool:
    if [box.category for box in planned] != [box.category for box in found]:
        return False
    return np.allclose([box.corners for box in planned], [box.corners for box in found], rtol=0, atol=slack)


def _check_paths(dataset: Dataset, changes: Changes, rewritten: Mapping[str, bytes]) -> None:
    for file, data in rewritten.items():
        lines = data.decode(errors="replace").splitlines() if file.lower().endswith(_WITH_PATHS) else ()
        for line in lines:
            text = line.partition("#")[0].replace(f"{changes.folder}/", "")
            if dataset.root and os.path.dirname(dataset.root) != dataset.root and f"{dataset.root}/" in text:
                raise _differs(f"{file} still leads to DATA, with {text.strip()[:100]!r}")


def _differs(how: str) -> RaysglError:
    return RaysglError(f"Nothing was written. Read back, the export differs from its plan: {how}.")
