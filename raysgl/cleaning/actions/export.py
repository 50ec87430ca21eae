"""Writing the cleaned dataset as a new folder. DATA is only read."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from raysgl.cleaning.actions import metadata
from raysgl.cleaning.actions.loadable import as_loadable, own_suffix
from raysgl.cleaning.actions.proof import prove_folders
from raysgl.cleaning.actions.staging import Stage, staged
from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset
from raysgl.data.pixels import images as pictures
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.sidecars import Sidecar
from raysgl.data.splits import TRAIN
from raysgl.data.storage import web
from raysgl.errors import RaysglError, describe
from raysgl.urls import without_query

MASKS, ORIGINALS = "masks", "originals"  # a loader would take these for pictures, so each has a folder beside DIR
THREADS = 8
_UNSAFE = re.compile(r'[\x00-\x1f/\\<>:"|?*]|^\.|^__|[. ]$')  # on some system, or hidden from some loader
_LONGEST_NAME = 180  # bytes


@dataclass(frozen=True)
class _Item:
    path: str
    content: str  # "" if it is not the file's hash
    folder: str
    stem: str
    suffix: str  # of its file in DATA


@dataclass(frozen=True)
class _Written:
    file_name: str = ""
    is_converted: bool = False
    problem: str = ""  # of a picture on the web, which is then left out


@dataclass(frozen=True)
class Exported:
    table: pd.DataFrame  # metadata.csv
    skipped: list[tuple[str, str]]
    sidecars: int
    masks: int
    converted: int
    remarks: list[str]  # where a loader will see something else


def export_images(
    images: pd.DataFrame, dataset: Dataset, to: Path, decoding: Decoding, progress: Progress, *, copy: bool
) -> Exported:
    """`images` has `path`, `split`, `category`, `destination`, `content` and `cells`. `dataset` has their files."""
    if (images["split"] != "").any():
        images = images.assign(split=images["split"].replace("", TRAIN))
    folders = _category_folders(images["destination"])
    items = _named(images, folders)
    sidecars = [sidecar for item in items for sidecar in dataset.sidecars.get(item.path, ())]
    masks = sum(sidecar.is_mask for sidecar in sidecars)
    with staged(to, (MASKS, ORIGINALS)) as stage:
        if masks:
            stage.check_free(stage.final(MASKS))
        written = list(_Writer(dataset, stage, decoding, copy=copy).write_all(items, progress))
        skipped = [(item.path, one.problem) for item, one in zip(items, written, strict=True) if one.problem]
        if len(skipped) == len(items):
            why = " The first, {}: {}.".format(*skipped[0]) if skipped else ""
            raise RaysglError(f"There is no image to export.{why}")
        images = images.assign(file_name=[one.file_name for one in written], folder=images["destination"].map(folders))
        table, remarks = metadata.write_metadata(images[images["file_name"] != ""], stage.folder(), to)
        prove_folders(stage.folder(), table["file_name"].tolist())
    converted = sum(one.is_converted for one in written)
    return Exported(table, skipped, len(sidecars) - masks, masks, converted, remarks)


def safe_name(name: str) -> str:
    return _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME].decode(errors="ignore") or "_"


class Names:
    """Names that differ on every file system."""

    def __init__(self) -> None:
        self._taken: dict[tuple[str, str], int] = {}

    def unique(self, folder: str, name: str) -> str:
        free = name
        while (folder, free.casefold()) in self._taken:
            self._taken[folder, name.casefold()] += 1
            free = f"{name}-{self._taken[folder, name.casefold()]}"
        self._taken[folder, free.casefold()] = 1
        return free


def _category_folders(categories: pd.Series) -> dict[str, str]:
    names = Names()
    for reserved in metadata.FILES:
        names.unique("", reserved)
    return {category: names.unique("", safe_name(category)) for category in sorted(categories.unique())}


def _named(images: pd.DataFrame, category_folders: dict[str, str]) -> list[_Item]:
    """An image that stays in its category keeps its name before one that arrives."""
    names, items = Names(), {}
    arriving = (images["destination"] != images["category"]).to_numpy()
    for row in images.iloc[arriving.argsort(kind="stable")].itertuples():
        folder = posixpath.join(row.split, category_folders[row.destination])
        stem, suffix = posixpath.splitext(posixpath.basename(without_query(row.path)))
        items[row.Index] = _Item(row.path, row.content, folder, names.unique(folder, safe_name(stem)), suffix)
    return [items[position] for position in images.index]


class _Writer:
    def __init__(self, dataset: Dataset, stage: Stage, decoding: Decoding, *, copy: bool) -> None:
        self._dataset, self._stage, self._decoding, self._copy = dataset, stage, decoding, copy

    def write_all(self, items: list[_Item], progress: Progress) -> Iterator[_Written]:
        threads = ThreadPoolExecutor(THREADS)
        try:
            with progress.bar("Exporting", len(items), "images") as advance:
                for start in range(0, len(items), 4096):
                    for written in threads.map(self._write, items[start : start + 4096]):
                        advance(1)
                        yield written
        finally:
            threads.shutdown(cancel_futures=True)

    def _write(self, item: _Item) -> _Written:
        """Links die every day, so a picture on the web that is gone or changed does not stop the export."""
        location = self._dataset.locate(item.path)
        try:
            data = pictures.read_file(location)
            if item.content and hashlib.sha256(data).hexdigest() != item.content:
                raise ValueError("it has changed since the run")
            loadable = as_loadable(data, item.suffix, self._decoding)
        except Exception as error:  # each storage service and each decoder raises its own kinds
            problem = getattr(error, "strerror", None) or describe(error)
            if web.is_web(location):
                return _Written(problem=problem)
            raise RaysglError(f"Cannot export {item.path}: {problem}. Run `raysgl clean` again.") from error

        name = item.stem + loadable.suffix
        target = self._stage.folder() / item.folder / name
        if loadable.converted:
            write_new(target, loadable.converted)
            suffix = safe_name(f"a{item.suffix}")[1:] or own_suffix(data)
            write_new(self._stage.folder(ORIGINALS) / item.folder / (item.stem + suffix), data)
        elif self._copy or not linked(location, target):
            write_new(target, data)
        for sidecar in self._dataset.sidecars.get(item.path, ()):
            self._write_sidecar(sidecar, item.folder, name)
        return _Written(f"{item.folder}/{name}", is_converted=bool(loadable.converted))

    def _write_sidecar(self, sidecar: Sidecar, folder: str, picture_name: str) -> None:
        """Where labels/1.txt and captions/1.txt meet, the second is named after its folder too."""
        try:
            data = pictures.read_file(self._dataset.locate(sidecar.path))
        except (OSError, pictures.UnreadableError) as error:
            raise RaysglError(f"Cannot export {sidecar.path}: {describe(error)}. Mend it, or --exclude it.") from error
        is_nameless = sidecar.is_mask and "." not in sidecar.tail  # a cell of a Parquet file
        if is_nameless and not data:
            return
        name = _UNSAFE.sub("_", sidecar.name_beside(picture_name)) + (own_suffix(data) if is_nameless else "")
        target = (self._stage.folder(MASKS) if sidecar.is_mask else self._stage.folder()) / folder / name
        role = safe_name(posixpath.basename(posixpath.dirname(sidecar.path)))
        while True:
            try:
                return write_new(target, data)
            except FileExistsError:
                target = target.with_suffix(f".{role}{target.suffix}")


def write_new(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(target, "xb") as file:
        file.write(data)


def linked(location: str, target: Path) -> bool:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(os.path.realpath(location), target)
    except OSError:  # another disk, a URL, or a file system without hard links
        return False
    return True
