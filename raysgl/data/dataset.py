"""The rows of a DATA, before and after they have features."""

import hashlib
import os
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

import numpy as np
import pandas as pd

from raysgl.data.annotations import Annotations
from raysgl.data.backbone import Backbone
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.sidecars import Sidecars, paths_of
from raysgl.errors import RaysglError, unknown
from raysgl.numerics import blocks
from raysgl.urls import is_url, shown_apart, shown_url

IN_MEMORY_BYTES = 256 * 2**20
COLUMNS = ["path", "category", "split", "size", "stamp"]  # of listed image files


class Filing(StrEnum):
    """What says an image's category, and so what moving its file can do."""

    FOLDERS = "folders"
    TABLE = "table"  # a file can be set aside, but not refiled
    PACKED = "packed"  # in archives or shards, which are never changed


@dataclass
class Account:
    """How DATA was read, and what became of all that is neither a picture, a sidecar nor skipped."""

    form: str = "features"
    doubts: list[str] = field(default_factory=list)  # other likely readings, each with the option that chooses it
    excluded: int = 0
    hidden: list[str] = field(default_factory=list)  # litter, and folders that are not data
    label_files: list[str] = field(default_factory=list)  # those that labels or columns were taken from
    listed_by: dict[str, str] = field(default_factory=dict)  # for a picture in a folder, the table that names it
    roles: dict[str, dict[str, int]] = field(default_factory=dict)  # for defects: by folder, each role's files
    columns: list[str] = field(default_factory=list)  # besides those of the picture, its category and its split


@dataclass(frozen=True)
class BrokenImage:
    """A file that should be a picture, and could not be used. `content` is "" unless it was read whole."""

    path: str
    category: str
    split: str
    content: str
    problem: str


@dataclass
class Dataset:
    """`table` has a row per image, and its index is the row's place in `features` and `signatures`.

    Its columns are `path`, `category` ("" if none) and `split` ("" if none). Image files add `size` and
    `stamp`, and embedding adds `content` (the file's SHA-256), `pixels` and `frames`. With `Reading.keep_cells`,
    `cells` has each row's values in DATA's further columns, by heading. Products have `defect`: its kind, or "".
    """

    table: pd.DataFrame
    name: str
    source: str | None = None  # the folder or file that the user named
    root: str | None = None  # where relative paths start
    is_folder: bool = False
    unfiled: bool = False  # the one category is only the name of the folder or file
    filing: Filing = Filing.FOLDERS
    account: Account = field(default_factory=Account)
    sidecars: Sidecars = field(default_factory=dict)
    annotations: Annotations | None = None  # if its labels are boxes
    features: np.ndarray | None = None
    signatures: np.ndarray | None = None  # `data.measures`; from an older feature file, only their first part
    backbone: Backbone | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)
    broken: list[BrokenImage] = field(default_factory=list)  # among the skipped
    # Files that are not where their path says: moved by quarantine, or at a URL whose password the path hides.
    locations: dict[str, str] = field(default_factory=dict)

    @property
    def width(self) -> int:
        assert self.features is not None
        return self.features.shape[1]

    @property
    def has_defects(self) -> bool:
        """Whether it was read as products, whose pictures are good or defective."""
        return "defect" in self.table

    @property
    def decoding(self) -> Decoding:
        return self.backbone.decoding if self.backbone else Decoding()

    def take(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        assert self.features is not None
        return np.asarray(self.features[rows], dtype=np.float32)

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The features of some rows, or of all, a part at a time."""
        rows = self.table.index.to_numpy() if rows is None else rows
        return map(self.take, blocks(rows, max(1, 2**22 // self.width)))

    def category_names(self) -> list[str]:
        return sorted(set(self.table["category"].unique()) - {""})

    def by_category(self) -> dict[str, np.ndarray]:
        groups = self.table.groupby("category").groups
        return {name: groups[name].to_numpy() for name in sorted(groups)}

    def locate(self, path: str) -> str:
        return self.locations.get(path) or join(self.root, path)

    def locate_all(self, paths: pd.Series) -> list[str]:
        """As `locate`, and quicker where every path is relative."""
        if self.root is None or self.locations or paths.str.contains(r"^[/\\]|:").any():
            return list(map(self.locate, paths.tolist()))
        return (f"{self.root}/" + paths).tolist()

    def without(self, mask: Any, reason: str) -> "Dataset":
        dropped = [(path, reason) for path in self.table["path"][mask]]
        return replace(self, table=self.table[~mask], skipped=self.skipped + dropped).without_lone_sidecars()

    def without_lone_sidecars(self) -> "Dataset":
        """A sidecar is skipped with its picture."""
        if not self.sidecars:
            return self
        paths = set(self.table["path"].tolist())
        kept = {path: own for path, own in self.sidecars.items() if path in paths}
        lone = sorted(paths_of(self.sidecars) - paths_of(kept))
        return replace(self, sidecars=kept, skipped=self.skipped + [(path, "its image is not used") for path in lone])

    def shown_location(self, path: str) -> str:
        """Where its file is, without secrets."""
        location = self.locate(path)
        return join(self.root and shown_url(self.root), path) if is_url(location) else location

    def check_names(self, names: Sequence[str]) -> list[str]:
        known = self.category_names()
        names = [category_name(name) for name in names]
        for name in names:
            if name not in known:
                raise unknown("category", name, known)
        return names

    def only(self, names: Sequence[str] | None) -> "Dataset":
        if names is None:
            return self
        names = self.check_names(names)
        table = self.table[self.table["category"].isin(names)]
        broken = [image for image in self.broken if image.category in names]
        paths = set(table["path"].tolist())
        sidecars = {path: own for path, own in self.sidecars.items() if path in paths}
        left_out = len(self.table) - len(table) + len(paths_of(self.sidecars) - paths_of(sidecars))
        account = replace(self.account, excluded=self.account.excluded + left_out)
        return replace(self, table=table, sidecars=sidecars, account=account, broken=broken)

    def check_not_empty(self, location: str) -> "Dataset":
        if self.table.empty:
            why = " (the first, {}: {})".format(*self.skipped[0]) if self.skipped else ""
            if self.account.excluded:
                raise RaysglError(f"--exclude leaves no usable image in {location}{why}.")
            doubts = self.account.doubts if self.has_defects else []
            remedies = doubts if self.skipped else ["Give a folder with a subfolder per category."]
            raise RaysglError(" ".join([f"{location} holds no usable images{why}.", *remedies]))
        return self

    def listing_fingerprint(self) -> str:
        """Changes with the names and sizes, which are known before any image is read."""
        return self._hash("size")

    def fingerprint(self) -> str:
        """Changes with any name or any content."""
        return self._hash("content")

    def features_fingerprint(self, rows: np.ndarray | None = None) -> str:
        total = hashlib.sha256()
        for chunk in self.chunks(rows):
            total.update(chunk.tobytes())
        return total.hexdigest()

    def _hash(self, last_column: str) -> str:
        """URLs count whole, since two may differ only in a hidden part."""
        urls = {path: location for path, location in self.locations.items() if is_url(location)}
        columns = [self.table["path"].map(lambda path: urls.get(path, path)) if urls else self.table["path"]]
        columns += [self.table["category"], self.table["split"]]
        columns += [self.table[name] for name in ("defect", last_column) if name in self.table]
        total = hashlib.sha256(self.annotations.fingerprint().encode() if self.annotations else b"")
        for column in columns:
            for start in range(0, len(column), 100_000):
                values = column.iloc[start : start + 100_000].tolist()
                total.update("".join(f"{value}\0" for value in values).encode())
        return total.hexdigest()


def join(root: str | None, path: str) -> str:
    return path if root is None or is_url(path) or os.path.isabs(path) else f"{root}/{path}"


def shown_paths(paths: Iterable[str]) -> dict[str, str]:
    """For each URL among the paths that has a secret, the path that stands for it."""
    return {url: shown for url, shown in shown_apart(path for path in paths if "://" in path).items() if shown != url}


def hide_secrets(table: pd.DataFrame, shown: Mapping[str, str] | None = None) -> dict[str, str]:
    """Take the secrets out of the table's paths. Gives the whole URL of each path that has changed."""
    shown = shown_paths(table["path"].tolist()) if shown is None else shown
    if shown:
        table["path"] = [shown.get(path, path) for path in table["path"].tolist()]
    return {path: url for url, path in shown.items()}


def category_name(value: object) -> str:
    return unicodedata.normalize("NFC", str(value))


def stacked(
    datasets: Sequence[Dataset], matrix: Literal["features", "signatures"], dtype: Any = np.float32
) -> np.ndarray:
    """The datasets' rows, one after another."""
    width = getattr(datasets[0], matrix).shape[1]
    joined, start = allocate(sum(len(dataset.table) for dataset in datasets), width, dtype), 0
    for dataset in datasets:
        for rows in blocks(dataset.table.index.to_numpy()):
            joined[start : start + len(rows)] = getattr(dataset, matrix)[rows]
            start += len(rows)
    return joined


def allocate(rows: int, width: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros. Past 256 MiB they live in a temporary file, so the driver never has to hold them all."""
    size = rows * width * np.dtype(dtype).itemsize
    if size <= IN_MEMORY_BYTES:
        return np.zeros((rows, width), dtype)
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # claim the space now: a full disk under a mapping is a crash, not an error
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.writelines(bytes(min(2**24, size - start)) for start in range(0, size, 2**24))
            file.flush()
        return np.memmap(file, dtype=dtype, mode="r+", shape=(rows, width))
