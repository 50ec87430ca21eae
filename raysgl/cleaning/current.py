"""A clean run's DATA as it is now. A run that no longer describes it does not act."""

import os
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from raysgl.cleaning.actions.places import Places
from raysgl.cleaning.cleaned import CELLS, CleanedRun
from raysgl.data import containers
from raysgl.data.annotations import CORNERS, NO_BOX, Annotations
from raysgl.data.dataset import Dataset
from raysgl.data.formats.manifest import read_table, sidecars_beside
from raysgl.data.formats.objects import PYTHON_DATASET
from raysgl.data.formats.tables import FrameTable
from raysgl.data.items import pictures_among
from raysgl.data.pixels import images as pictures
from raysgl.data.reading import Reading
from raysgl.data.sources import Source, open_data
from raysgl.data.storage import web
from raysgl.errors import RaysglError
from raysgl.runs.files import SKIPPED
from raysgl.runs.origin import Origin
from raysgl.urls import HIDDEN, is_url

KEY = ["path", "category", "split"]


def list_again(cleaned: CleanedRun, data: Source | None = None, *, keep_cells: bool = False) -> Dataset:
    """With the images that quarantine moved, each under its own path. `data` is --data."""
    if cleaned.origin is None and data is None:
        raise RaysglError(f"{cleaned.run} was made from features without image files. Use its kept.npz.")
    origin = cleaned.origin and cleaned.origin.seen_from(cleaned.run.location)
    moved = Places(cleaned.record()).moved_files() if cleaned.can_move_files else {}
    options = cleaned.reading_options()
    reading = Reading.of(options, moved=moved if data is None else _still_aside(moved, data), keep_cells=keep_cells)
    if data is not None:
        dataset = open_data(data, reading)
    else:
        assert origin is not None
        dataset = _from_origin(cleaned, origin, reading)
    if dataset.features is not None and dataset.root:
        dataset.sidecars = sidecars_beside(dataset.root, dataset.table["path"].tolist())
    if dataset.unfiled and len(names := pictures_among(cleaned.evidence.items)["category"].unique()) == 1:
        dataset.table["category"] = names[0]  # its folder or file may have another name by now
    chosen = options.categories
    return dataset.only([name for name in dataset.category_names() if name in chosen] if chosen else None)


def _still_aside(moved: Mapping[str, str], data: Source) -> dict[str, str]:
    """A refiled image has moved with its folder, and one in quarantine has not."""
    return {path: place for path, place in moved.items() if isinstance(data, str) and os.path.exists(place)}


def _from_origin(cleaned: CleanedRun, origin: Origin, reading: Reading) -> Dataset:
    if HIDDEN in origin.source + origin.root:
        raise RaysglError("DATA's address has a secret, which the run does not store. Give DATA with --data.")
    is_named_folder = not is_url(origin.source) and os.path.isdir(origin.source)
    if is_named_folder and not cleaned.summary["data"]["is_folder"]:
        return _from_evidence(cleaned, origin.root, reading)
    if not (is_url(origin.source) or os.path.exists(origin.source) or containers.member_at(origin.source)):
        raise RaysglError(f"The run's DATA, {origin.source}, is not there. Put it back, or give its place with --data.")
    if cleaned.summary["data"]["form"] == PYTHON_DATASET:  # the columns that were chosen have fixed names by now
        reading = reading.without_columns()
    return open_data(origin.source, reading)


def _from_evidence(cleaned: CleanedRun, root: str, reading: Reading) -> Dataset:
    """DATA was a table in Python, or a download, so only its files can be looked at again."""
    rows = _own(cleaned)[KEY]
    if rows["path"].str.contains(HIDDEN, regex=False).any():
        raise RaysglError("DATA's addresses have secrets, which the run does not store. Give DATA again, as `data`.")
    plain = Reading(keep_cells=reading.keep_cells)
    dataset = read_table(FrameTable(rows, "The run"), root, cleaned.summary["data"]["name"], plain)
    if reading.keep_cells and cleaned.run.exists(CELLS):
        stored = cleaned.run.read_json(CELLS)
        dataset.table["cells"] = [stored.get(path, {}) for path in dataset.table["path"].tolist()]
    return dataset


def check_unchanged(cleaned: CleanedRun, dataset: Dataset) -> None:
    """Links on the web die and come back, and files in quarantine are there to be deleted. Neither is a change."""
    known, listed = _own(cleaned), dataset.table
    if dataset.annotations and cleaned.summary["data"].get("may_lack_splits") and known["split"].eq("").all():
        listed = listed.assign(split="")
    both = known.merge(listed, how="outer", on=KEY, suffixes=("", "_now"), indicator=True)
    missing = both[(both["_merge"] == "left_only") & both["readable"].eq(True)]["path"]
    arrived = both[both["_merge"] == "right_only"]["path"]
    same = both[both["_merge"] == "both"]

    aside = {move.path for move in cleaned.record().moves if not move.refiled} if cleaned.can_move_files else set()
    dead = {image.path for image in dataset.broken if web.is_web(dataset.locate(image.path))}
    relabelled = set(missing) & set(arrived)
    changes = {
        "new": set(arrived) - relabelled - _skipped_then(cleaned, dataset),
        "gone": set(missing) - relabelled - aside - dead,
        "relabelled": relabelled,
        "changed": _changed(same, dataset),
    }
    _refuse(cleaned, changes | {"with other boxes": _reboxed(cleaned, dataset)})


def check_contents(cleaned: CleanedRun, dataset: Dataset, images: pd.DataFrame) -> None:
    """Read these images. The verdict on a picture says nothing of another that has taken its name."""
    if cleaned.summary["backbone"] is None:  # `content` is the hash of a vector
        return
    listed = images[images["path"].isin(dataset.table["path"])]
    changed = [
        path
        for path, content in zip(listed["path"].tolist(), listed["content"].tolist(), strict=True)
        if not web.is_web(location := dataset.locate(path)) and pictures.content_of(location) not in (content, "")
    ]
    _refuse(cleaned, {"changed": changed})


def check_own_data(cleaned: CleanedRun) -> None:
    """A copy of a run must not move the files of the project that it was copied from."""
    if cleaned.origin and (nearby := cleaned.origin.left_behind(cleaned.run.location)):
        raise RaysglError(
            f"{cleaned.run} is a copy of {cleaned.origin.anchor}, whose DATA is {cleaned.origin.source}, and there is "
            f"no {nearby} for the copy. Run `raysgl clean` on the folder that you mean."
        )


def check_boxes_judged(cleaned: CleanedRun, dataset: Dataset) -> None:
    """An older run, or one of --no-boxes, knows nothing of the annotations that an action would leave behind."""
    if dataset.annotations and "box" not in cleaned.evidence.items:
        raise RaysglError(
            f"DATA has boxes, as {dataset.annotations.form}, which the run did not read. Nothing was written or moved. "
            "Run `raysgl clean` on it again, with --boxes or --no-boxes."
        )


def _reboxed(cleaned: CleanedRun, dataset: Dataset) -> set[str]:
    """The pictures whose boxes are not those that were judged."""
    items = cleaned.evidence.items
    if "box" not in items:
        return set()
    annotations = dataset.annotations or Annotations("", [])
    then = items[items["box"] != NO_BOX]
    rows_of, classes, corners = then.groupby("path").indices, then["category"].to_numpy(), then[CORNERS].to_numpy()
    changed = set()
    for path, width, height in items.loc[items["readable"], ["path", "width", "height"]].itertuples(index=False):
        rows, now = rows_of.get(path, []), annotations.boxes.get(path, [])
        sides = np.array([width, height] * 2) if annotations.in_shares else 1
        has_same_classes = classes[rows].tolist() == [box.category for box in now]
        places = sides * np.reshape([box.corners for box in now], (-1, 4))
        if not has_same_classes or not np.allclose(corners[rows], places, rtol=0, atol=0.01):
            changed.add(path)
    return changed


def _own(cleaned: CleanedRun) -> pd.DataFrame:
    return pictures_among(cleaned.evidence.items[~cleaned.evidence.items["reference"]])


def _skipped_then(cleaned: CleanedRun, dataset: Dataset) -> set[str]:
    """Files that the run listed and could not use, as far as they are the same."""
    if not cleaned.run.exists(SKIPPED):
        return set()
    skipped = set(cleaned.run.read_table(SKIPPED)["path"].tolist())
    cleaned.run.recognise(dataset)
    if cleaned.run.marker.started_with.get("data_listing") == dataset.listing_fingerprint():
        return skipped
    return {path for path in skipped if web.is_web(dataset.locate(path))}


def _changed(images: pd.DataFrame, dataset: Dataset) -> set[str]:
    """By what a listing shows: the size, or a feature file's hashes."""
    if "content_now" in images:
        return set(images["path"][images["content"] != images["content_now"]])
    resized = images["path"][(images["size"] > 0) & (images["size"] != images["size_now"])]
    return {path for path in resized if not web.is_web(dataset.locate(path))}


def _refuse(cleaned: CleanedRun, changes: Mapping[str, Iterable[str]]) -> None:
    found = {how: sorted(paths) for how, paths in changes.items() if paths}
    if found:
        what = "; ".join(f"{len(paths)} {how}, such as {paths[0]}" for how, paths in found.items())
        raise RaysglError(
            f"{_data_name(cleaned)} has changed since the run: {what}. Nothing was written or moved. "
            "Run `raysgl clean` on it again, which keeps your decisions."
        )


def _data_name(cleaned: CleanedRun) -> str:
    if cleaned.origin is None:
        return "DATA"
    then, now = cleaned.origin.source, cleaned.origin.seen_from(cleaned.run.location).source
    return f"DATA, {now}," if now == then else f"The run was made from {then}, and now lies beside {now}. That DATA"
