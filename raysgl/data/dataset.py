"""The rows of a DATA, before and after they have features."""

import hashlib
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from raysgl.errors import RaysglError, unknown
from raysgl.storage.files import is_url

IN_MEMORY_BYTES = 256 * 2**20
TRAIN, TEST = "train", "test"
SPLITS = {"train": TRAIN, "training": TRAIN} | dict.fromkeys(("test", "testing", "val", "valid", "validation"), TEST)


@dataclass
class Dataset:
    """`table` has a row per image, and its index is the row's place in `features` and `signatures`.

    Its columns are `path`, `category` ("" if none) and `split` ("" if none). Image files add `size` and
    `stamp`, and embedding adds `content` (the file's SHA-256) and `pixels`.
    """

    table: pd.DataFrame
    name: str
    root: str | None = None  # where relative paths start
    is_folder: bool = False
    unfiled: bool = False  # the one category is only the name of the folder or file
    features: np.ndarray | None = None
    signatures: np.ndarray | None = None
    backbone: dict[str, Any] | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)

    @property
    def width(self) -> int:
        assert self.features is not None
        return self.features.shape[1]

    def take(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        assert self.features is not None
        return np.asarray(self.features[rows], dtype=np.float32)

    def chunks(self) -> Iterator[np.ndarray]:
        """The features of all rows, a part at a time."""
        step = max(1, 2**22 // self.width)
        for start in range(0, len(self.table), step):
            yield self.take(self.table.index[start : start + step].to_numpy())

    def by_category(self) -> dict[str, np.ndarray]:
        groups = self.table.groupby("category").groups
        return {name: groups[name].to_numpy() for name in sorted(groups)}

    def locate(self, path: str) -> str:
        return path if self.root is None or is_url(path) or path.startswith("/") else f"{self.root}/{path}"

    def without(self, mask: Any, reason: str) -> "Dataset":
        dropped = [(path, reason) for path in self.table["path"][mask]]
        return replace(self, table=self.table[~mask], skipped=self.skipped + dropped)

    def check_names(self, names: Sequence[str]) -> list[str]:
        known = sorted(set(self.table["category"].unique()) - {""})
        names = [category_name(name) for name in names]
        for name in names:
            if name not in known:
                raise unknown("category", name, known)
        return names

    def only(self, names: Sequence[str] | None) -> "Dataset":
        if names is None:
            return self
        return replace(self, table=self.table[self.table["category"].isin(self.check_names(names))])

    def check_not_empty(self, location: str) -> "Dataset":
        if self.table.empty:
            why = " (the first, {}: {})".format(*self.skipped[0]) if self.skipped else ""
            raise RaysglError(f"{location} holds no usable images{why}. Give a folder with a subfolder per category.")
        return self

    def listing_fingerprint(self) -> str:
        """Changes with the names and sizes, which are known before any image is read."""
        return _hash_columns(self.table, ("path", "category", "split", "size"))

    def fingerprint(self) -> str:
        """Changes with any name or any content."""
        return _hash_columns(self.table, ("path", "category", "split", "content"))


def _hash_columns(table: pd.DataFrame, columns: Sequence[str]) -> str:
    total = hashlib.sha256()
    for column in filter(table.__contains__, columns):
        for start in range(0, len(table), 100_000):
            total.update(
                "".join(f"{value}\0" for value in table[column].iloc[start : start + 100_000].tolist()).encode()
            )
    return total.hexdigest()


def category_name(value: object) -> str:
    return unicodedata.normalize("NFC", str(value))


def allocate(rows: int, width: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros. Past 256 MiB they live in a temporary file, so the driver never has to hold them all."""
    size = rows * width * np.dtype(dtype).itemsize
    if size <= IN_MEMORY_BYTES:
        return np.zeros((rows, width), dtype)
    with tempfile.TemporaryFile() as file:
        for start in range(0, size, 2**24):  # claim the space now: a full disk under a mapping is a crash, not an error
            file.write(bytes(min(2**24, size - start)))
        file.flush()
        return np.memmap(file, dtype=dtype, mode="r+", shape=(rows, width))
