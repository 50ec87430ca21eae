"""Writing the cleaned dataset as a new folder. DATA is only read."""

import hashlib
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from raysgl.actions.sidecars import Folders, Sidecar
from raysgl.data import containers
from raysgl.data import images as pictures
from raysgl.data.decoding import Decoding
from raysgl.errors import RaysglError, describe
from raysgl.progress import Progress
from raysgl.storage import tables
from raysgl.storage.files import PARTIAL, reaching, sha256

METADATA = "metadata.csv"
# What torchvision's ImageFolder reads. Anything else is converted, so that no loader passes it over in silence.
LOADABLE = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".ppm": "PPM", ".pgm": "PPM", ".bmp": "BMP"}
LOADABLE |= {".tif": "TIFF", ".tiff": "TIFF", ".webp": "WEBP"}
THREADS = 8
_UNSAFE = re.compile(r'[\x00-\x1f/\\<>:"|?*]|^\.|^__|[. ]$')  # on some system, or hidden from some loader
_LONGEST_NAME = 200  # bytes


@dataclass(frozen=True)
class _Item:
    path: str
    location: str
    content: str  # "" if it is not the file's hash
    file_name: str
    sidecars: Mapping[str, str]  # new name to location


@dataclass(frozen=True)
class Exported:
    table: pd.DataFrame  # metadata.csv
    skipped: list[tuple[str, str]]


def export_images(
    images: pd.DataFrame, locate: Callable[[str], str], to: Path, decoding: Decoding, progress: Progress, *, copy: bool
) -> Exported:
    """`images` has `path`, `split`, `category`, `destination` and `content`. The folder appears only whole."""
    items = _named(images, locate)
    with _building(to) as folder, ThreadPoolExecutor(THREADS) as threads:
        problems = []
        with progress.bar("Exporting", len(items), "images") as advance:
            for start in range(0, len(items), 4096):
                for problem in threads.map(
                    lambda item: _write(item, folder, decoding, copy), items[start : start + 4096]
                ):
                    problems.append(problem)
                    advance(1)
        skipped = [(item.path, problem) for item, problem in zip(items, problems, strict=True) if problem]
        if len(skipped) == len(items):
            why = " The first, {}: {}.".format(*skipped[0]) if skipped else ""
            raise RaysglError(f"There is no image to export.{why}")
        table = pd.DataFrame(
            {
                "file_name": [item.file_name for item in items],
                "label": images["destination"].to_numpy(),
                "source": images["path"].to_numpy(),
            }
        )
        table = table[[not problem for problem in problems]].reset_index(drop=True)
        with open(folder / METADATA, "wb") as file:
            tables.write_table(table, file)
    return Exported(table, skipped)


@contextmanager
def _building(to: Path) -> Iterator[Path]:
    partial = to.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    with reaching(f"write {to}"):
        partial.mkdir(parents=True)
        try:
            yield partial
            if to.is_dir():  # it is empty, but may be a mount point or someone's working directory
                for item in partial.iterdir():
                    shutil.move(item, to)
            else:
                partial.rename(to)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def safe_name(name: str) -> str:
    return _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME].decode(errors="ignore") or "_"


class _Names:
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


def _named(images: pd.DataFrame, locate: Callable[[str], str]) -> list[_Item]:
    """An image that stays in its category keeps its name before one that arrives."""
    names, folders = _Names(), Folders()
    category_folders = {name: names.unique("", safe_name(name)) for name in sorted(images["destination"].unique())}
    has_splits = (images["split"] != "").any()
    items = {}
    arriving = (images["destination"] != images["category"]).to_numpy()
    for row in images.iloc[arriving.argsort(kind="stable")].itertuples():
        split = (row.split or "train") if has_splits else ""
        folder = posixpath.join(split, category_folders[row.destination])
        stem, suffix = posixpath.splitext(
            posixpath.basename(row.path.partition("?")[0] if "://" in row.path else row.path)
        )
        location = locate(row.path)
        name = names.unique(folder, safe_name(stem)) + (suffix if suffix.lower() in LOADABLE else _suffix_for(location))
        sidecars = folders.sidecars_of(Path(location)) if os.path.isfile(location) else []
        beside = {sidecar.name_beside(name): _sidecar_location(sidecar, location) for sidecar in sidecars}
        items[row.Index] = _Item(row.path, location, row.content, f"{folder}/{name}", beside)
    return [items[position] for position in images.index]


def _suffix_for(location: str) -> str:
    """For an image whose name does not tell its format. Only a member of a shard is cheap enough to look at."""
    with suppress(OSError, pictures.UnreadableError):
        if containers.member_at(location) and pictures.read_file(location).startswith(b"\xff\xd8"):
            return ".jpg"
    return ".png"


def _sidecar_location(sidecar: Sidecar, image: str) -> str:
    return os.path.join(os.path.dirname(image), sidecar.name_beside(os.path.basename(image)))


def _write(item: _Item, folder: Path, decoding: Decoding, copy: bool) -> str:
    """Gives the reason if the image cannot be read. A failure to write is raised."""
    try:
        data = pictures.read_file(item.location)
        if item.content and hashlib.sha256(data).hexdigest() != item.content:
            return "changed since the run"
        converted = pictures.as_loadable(data, set(LOADABLE.values()), decoding)
    except FileNotFoundError:
        return "no longer there"
    except Exception as error:  # each storage service raises its own kinds
        return describe(error)
    target = folder / item.file_name
    target.parent.mkdir(parents=True, exist_ok=True)
    if converted or copy or not _linked(item.location, target):
        target.write_bytes(converted or data)
    for name, location in item.sidecars.items():
        if sha256(location):
            shutil.copyfile(location, target.with_name(name))
    return ""


def _linked(location: str, target: Path) -> bool:
    try:
        os.link(os.path.realpath(location), target)
    except OSError:  # another disk, a URL, or a file system without hard links
        return False
    return True
