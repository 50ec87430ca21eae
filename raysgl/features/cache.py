"""Features by file and backbone. It is also the embedding stage's journal: each batch is committed as it arrives.

It also holds the rest of a cleaning's work on files: pairs that do not match, thumbnails, and the features of boxes.
The cache only saves time. When it is damaged or deleted, the run goes on with a new one, or with none.
"""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.data.storage.files import reaching
from raysgl.data.storage.tags import CACHE_TAG
from raysgl.errors import check_format
from raysgl.features.records import record_type

FORMAT = 3  # a cache of an earlier format has another name, and is not read
# A row is a batch. `decoding` is "" if all its files are plain. The next three hold a value for each file.
_SCHEMA = f"""
    PRAGMA page_size = 65536;
    CREATE TABLE IF NOT EXISTS batches
        (id INTEGER PRIMARY KEY, decoding, file, size, content, width, checksum, records);
    CREATE TABLE IF NOT EXISTS mismatches (method, pairs);
    CREATE TABLE IF NOT EXISTS blobs (name PRIMARY KEY, checksum, data);
    PRAGMA user_version = {FORMAT};
"""
_COLUMN_TYPES = {"file": "<u8", "size": "<i8", "content": "<u8"}
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
NO_KEY = 0

Found = Iterator[tuple[np.ndarray, np.ndarray]]  # positions among those asked for, and their records


def file_keys(locations: Sequence[str], stamps: pd.Series) -> np.ndarray:
    """They change when a file does. A stamp that is only a size cannot show that, and gives NO_KEY."""
    keys = joined_keys(_hashed(np.array(locations, object)), _hashed(stamps.to_numpy(object)))
    return np.where(stamps.str.contains(" ", regex=False), keys, np.uint64(NO_KEY))


def joined_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first * np.uint64(1_000_003) + second


def _hashed(texts: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(texts, categorize=False)


def content_keys(contents: np.ndarray) -> np.ndarray:
    """The first 64 bits of each SHA-256."""
    return np.frombuffer(bytes.fromhex(contents.astype("S16").tobytes().replace(b"\0", b"0").decode()), "<u8")


class FeatureCache:
    def __init__(self, path: Path, progress: Progress) -> None:
        self._path, self._progress = path, progress
        self._reopened = False
        self._database: sqlite3.Connection | None = None
        with reaching(f"open the feature cache {path} (delete it, or give --cache-dir)"):
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    raise
                self._recover(error)

    @property
    def token_folder(self) -> Path:
        return self._path.parents[1] / "tokens"

    def by_file(self, keys: np.ndarray, decoding: str) -> Found:
        return self._find("file", keys, decoding)

    def by_content(self, contents: Sequence[str], decoding: str) -> Found:
        return self._find("content", content_keys(np.array(contents, "S64")), decoding)

    def has_sizes(self, sizes: np.ndarray, decoding: str) -> np.ndarray:
        """If not, a file need not be read to look for its content."""
        return np.isin(sizes, self._column("size", decoding)[0])

    def put(self, keys: np.ndarray, sizes: np.ndarray, records: np.ndarray, decoding: str) -> None:
        rows = []
        for tag, chosen in (("", records["is_plain"]), (decoding, ~records["is_plain"])):
            if chosen.any():
                part = records if chosen.all() else records[chosen]
                data = np.ascontiguousarray(part).view(np.uint8).data
                index = keys[chosen].astype("<u8"), sizes[chosen].astype("<i8"), content_keys(part["content"])
                rows.append(
                    (tag, *(column.tobytes() for column in index), part["vector"].shape[1], zlib.crc32(data), data)
                )
        self._insert("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)

    def are_mismatches(self, keys: np.ndarray, method: str) -> np.ndarray:
        """Damage can only make a key unknown."""
        rows = self._rows("SELECT pairs FROM mismatches WHERE method = ?", method)
        known = b"".join(data for (data,) in rows if isinstance(data, bytes) and len(data) % 8 == 0)
        return pd.Index(keys).isin(np.frombuffer(known, "<u8"))

    def put_mismatches(self, keys: np.ndarray, method: str) -> None:
        self._insert("INSERT INTO mismatches VALUES (?, ?)", [(method, keys.astype("<u8").tobytes())])

    def blob(self, name: str) -> bytes:
        rows = self._rows("SELECT checksum, data FROM blobs WHERE name = ?", name)
        return b"".join(data for checksum, data in rows if isinstance(data, bytes) and zlib.crc32(data) == checksum)

    def put_blobs(self, blobs: Mapping[str, bytes]) -> None:
        rows = [(name, zlib.crc32(data), data) for name, data in blobs.items()]
        self._insert("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _find(self, column: str, wanted: np.ndarray, decoding: str) -> Found:
        """Of several records with one key, the latest."""
        keys, batches, places = self._column(column, decoding)
        latest = np.flatnonzero(~pd.Index(keys).duplicated(keep="last") & (keys != NO_KEY))
        hits = pd.Index(keys[latest]).get_indexer(wanted)
        positions = np.flatnonzero(hits >= 0)
        entries = latest[hits[positions]]
        for batch, group in pd.Series(entries).groupby(batches[entries]).indices.items():
            records = self._records(int(batch))
            if records is not None and places[entries[group]].max() < len(records):
                yield positions[group], records[places[entries[group]]]

    def _column(self, name: str, decoding: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cached file's value, its batch, and its place in that."""
        rows = self._rows(f"SELECT id, {name} FROM batches WHERE decoding IN ('', ?) ORDER BY id", decoding)
        rows = [(batch, data) for batch, data in rows if isinstance(data, bytes) and len(data) % 8 == 0]
        values = np.frombuffer(b"".join(data for _, data in rows), _COLUMN_TYPES[name])
        counts = np.array([len(data) // 8 for _, data in rows], int)
        batches = np.repeat(np.array([batch for batch, _ in rows], int), counts)
        return values, batches, np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts)

    def _records(self, batch: int) -> np.ndarray | None:
        """SQLite does not notice zeros within a value."""
        for width, checksum, data in self._rows("SELECT width, checksum, records FROM batches WHERE id = ?", batch):
            if isinstance(data, bytes) and zlib.crc32(data) == checksum:
                return np.frombuffer(data, record_type(width))
        return None

    def _insert(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
        while self._database:
            try:
                with self._database as database:
                    database.executemany(statement, rows)
                return
            except sqlite3.DatabaseError as error:
                self._recover(error)

    def _rows(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        try:
            return self._database.execute(query, values).fetchall() if self._database else []
        except sqlite3.DatabaseError as error:
            self._recover(error)
            return []

    def _open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not (tag := self._path.with_name(CACHE_TAG)).exists():
            tag.write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        self._database = sqlite3.connect(self._path, timeout=120)
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        check_format(f"The feature cache {self._path}", version, FORMAT)
        self._database.execute("PRAGMA synchronous = OFF")  # the checksums show what a power cut has damaged
        self._database.executescript(_SCHEMA)

    def _recover(self, error: sqlite3.DatabaseError) -> None:
        """Open the cache anew, once. After a second fault, go on without it."""
        self.close()
        if not self._reopened:
            self._reopened = True
            try:
                if _is_damage(error):
                    self._path.unlink(missing_ok=True)
                self._open()
            except (OSError, sqlite3.DatabaseError):
                self.close()
        remedy = "It is opened anew" if self._database else "The run goes on without it"
        self._progress.warn(f"The feature cache {self._path} failed: {error}. {remedy}.")


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED


@contextlib.contextmanager
def open_cache(folder: Path, backbone_key: str, progress: Progress | None = None) -> Iterator[FeatureCache]:
    cache = FeatureCache(folder / "features" / f"{backbone_key}.sqlite", progress or Progress())
    with contextlib.closing(cache):
        yield cache
