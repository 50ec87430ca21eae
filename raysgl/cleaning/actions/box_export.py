"""An object-detection dataset, written again in its own form. A file that no action touches keeps its bytes."""

import hashlib
import posixpath
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from raysgl.cleaning.actions.export import Names, linked, safe_name, write_new
from raysgl.cleaning.actions.proof import prove_boxes
from raysgl.cleaning.actions.staging import staged
from raysgl.cleaning.decisions.decide import Action, Outcome
from raysgl.cleaning.results import ExportResult, still_in
from raysgl.compute.progress import Progress
from raysgl.data.annotations import Box, Changes, Edit
from raysgl.data.dataset import Dataset
from raysgl.data.formats.boxes import forms
from raysgl.data.formats.boxes.tree import Tree
from raysgl.data.formats.table_files import rewritten_table_file
from raysgl.data.items import is_box, pictures_among
from raysgl.data.pixels import images
from raysgl.data.reading import Reading
from raysgl.data.sidecars import paths_of
from raysgl.errors import RaysglError, describe, some_of
from raysgl.urls import is_url, without_query

OTHER_FORM = "the same boxes in another form, which would not have the changes"


def export_boxes(
    outcome: Outcome, dataset: Dataset, reading: Reading, to: Path, progress: Progress, *, copy: bool
) -> ExportResult:
    assert dataset.annotations is not None
    pictures = pictures_among(outcome.items)
    staying = outcome.staying[outcome.staying["path"].isin(dataset.table["path"])]
    if staying.empty:
        raise RaysglError("There is no image to export.")
    boxes = outcome.items[is_box(outcome.items) & outcome.items["path"].isin(staying["path"])]
    changes = Changes(_edits(boxes), _places(staying["path"].tolist()), to.as_posix())
    is_changed = bool(changes.edits) or len(staying) < len(pictures)
    outdated = set(dataset.annotations.other_forms if is_changed else ())
    if dataset.annotations.other_files:
        tree = Tree(pictures["path"].tolist(), dataset.annotations.other_files, dataset.sidecars, dataset.locate)
        rewritten = dict(forms.rewritten(dataset.annotations, tree, changes))
    else:
        rewritten = dict([rewritten_table_file(dataset, reading, changes)])
    further = dict(_further_files(dataset, changes, outdated | rewritten.keys()))

    with staged(to, ()) as stage, progress.bar("Exporting", len(staying), "images") as advance:
        for path, content in zip(staying["path"].tolist(), staying["content"].tolist(), strict=True):
            data, target = _read(dataset, path), stage.folder() / changes.exported[path]
            if hashlib.sha256(data).hexdigest() != content:
                raise RaysglError(f"Cannot export {path}: it has changed since the run. Run `raysgl clean` again.")
            if copy or not linked(dataset.locate(path), target):
                write_new(target, data)
            advance(1)
        for path, place in further.items():
            write_new(stage.folder() / place, _read(dataset, path))
        for place, data in rewritten.items():
            if _is_inside(place) and place not in outdated:
                write_new(stage.folder() / place, data)
        table_file = "" if dataset.annotations.other_files else next(iter(rewritten))
        prove_boxes(stage.folder() / table_file, dataset, changes, reading, rewritten)

    known = {*further, *rewritten, *pictures["path"], *dataset.annotations.other_files}
    unused = [(path, OTHER_FORM) for path in sorted(outdated)]
    unused += [(path, why) for path, why in dataset.skipped if path not in known]
    table = pd.DataFrame(unused, columns=["path", "reason"])
    for reason, paths in table.groupby("reason")["path"]:
        progress.warn(f"Not exported: {some_of(paths, 3)} ({len(paths)}: {reason})")
    actions = boxes["action"].value_counts()
    summary = {
        "command": "export",
        "images": len(staying),
        "removed": len(pictures) - len(staying),
        "boxes": {action.value: int(actions.get(action.value, 0)) for action in Action if action is not Action.KEEP},
        "unused": len(unused),
        "remarks": [],
        **still_in(outcome),
    }
    metadata = pd.DataFrame({"file_name": list(changes.exported.values()), "source": list(changes.exported)})
    return ExportResult(out=str(to), summary=summary, skipped=table[:0], metadata=metadata, unused=table)


def _edits(boxes: pd.DataFrame) -> dict[str, Edit]:
    edits: dict[str, Edit] = {}
    for box in boxes[boxes["action"] != Action.KEEP.value].itertuples():
        edit = edits.setdefault(box.path, Edit((box.width, box.height)))
        if box.action == Action.ADD:
            edit.added.append(Box(box.destination, (box.left, box.top, box.right, box.bottom)))
        elif box.action == Action.REFILE:
            edit.relabelled[box.box] = box.destination
        else:
            edit.removed.add(box.box)
    return edits


def _places(paths: list[str]) -> dict[str, str]:
    """Each picture keeps its path, unless that leads out of the folder, as one in a table may."""
    names, places = Names(), {path: path for path in paths if _is_inside(path)}
    for path in places:
        names.unique(*posixpath.split(posixpath.splitext(path)[0]))
    for path in (path for path in paths if path not in places):
        stem, suffix = posixpath.splitext(safe_name(posixpath.basename(without_query(path))))
        places[path] = f"images/{names.unique('images', stem)}{suffix}"
    return places


def _further_files(dataset: Dataset, changes: Changes, left_out: set[str]) -> Iterator[tuple[str, str]]:
    """Each with its place: the sidecars of the pictures that stay, and all files that go with no picture."""
    assert dataset.annotations is not None
    for picture, place in changes.exported.items():
        for sidecar in dataset.sidecars.get(picture, ()):
            beside = posixpath.join(posixpath.dirname(place), sidecar.name_beside(posixpath.basename(place)))
            if sidecar.path not in left_out:
                yield sidecar.path, sidecar.path if place == picture and _is_inside(sidecar.path) else beside
    loose = set(dataset.annotations.other_files) - paths_of(dataset.sidecars) - left_out
    yield from ((path, path) for path in sorted(loose) if _is_inside(path))


def _is_inside(path: str) -> bool:
    return not (is_url(path) or Path(path).anchor or ".." in Path(path).parts)


def _read(dataset: Dataset, path: str) -> bytes:
    try:
        return images.read_file(dataset.locate(path))
    except (OSError, images.UnreadableError) as error:
        raise RaysglError(f"Cannot export {path}: {describe(error)}. Mend it, or --exclude it.") from error
