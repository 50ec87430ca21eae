"""Features by file and backbone. It is also the embedding stage's journal: each batch is committed as it arrives.

The cache only saves time. When it is damaged or deleted, the run goes on with a new one, or with none.
"""

import contextlib
import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from raysgl.errors import check_format
from raysgl.progress import Progress
from raysgl.storage.files import reaching

FORMAT = 2  # format 1 lacks the indexes and the checksums, and of `data.measures` it has only the signature
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS features (file BLOB PRIMARY KEY, stamp, problem, content, pixels, signature, vector);
    CREATE TABLE IF NOT EXISTS checksums (file BLOB PRIMARY KEY, checksum) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_content ON features (content);
    CREATE INDEX IF NOT EXISTS by_size ON features (CAST(stamp AS INTEGER));
    PRAGMA user_version = {FORMAT};
"""
_SELECT = "SELECT problem, content, pixels, signature, vector, checksum FROM features LEFT JOIN checksums USING (file)"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Embedded(NamedTuple):
    """What a file's bytes gave: the reason that they are no image, or the rest."""

    problem: str = ""
    content: str = ""
    pixels: int = 0
    signature: bytes = b""
    vector: bytes = b""  # float32

    def checksum(self) -> int:
        return zlib.crc32(self.vector, zlib.crc32(self.signature))


class CacheEntry(NamedTuple):
    location: str
    stamp: str
    embedded: Embedded


def cache_folder(given: str | None) -> Path:
    return Path(given).absolute() if given else platformdirs.user_cache_path("raysgl")


def model_downloads(given: str | None) -> str | None:
    """Without --cache-dir, models go to Hugging Face's own cache."""
    return str(cache_folder(given) / "models") if given else None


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

    def get(self, location: str, stamp: str) -> Embedded | None:
        """The record of a file that has not changed. A stamp that is only a size cannot show that."""
        if " " not in stamp:
            return None
        return _intact(self._first(f"{_SELECT} WHERE file = ? AND stamp = ?", _file_key(location), stamp))

    def has_size(self, size: int) -> bool:
        """If not, a file of this size need not be read to look for its content."""
        return bool(self._first("SELECT 1 FROM features WHERE CAST(stamp AS INTEGER) = ? LIMIT 1", size))

    def get_content(self, content: str) -> Embedded | None:
        return _intact(self._first(f"{_SELECT} WHERE content = ? ORDER BY features.rowid DESC LIMIT 1", content))

    def put(self, entries: Sequence[CacheEntry]) -> None:
        rows = [(_file_key(entry.location), entry.stamp, *entry.embedded) for entry in entries]
        checksums = [(_file_key(entry.location), entry.embedded.checksum()) for entry in entries]
        while self._database:
            try:
                with self._database as database:
                    database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
                    database.executemany("INSERT OR REPLACE INTO checksums VALUES (?, ?)", checksums)
                return
            except sqlite3.DatabaseError as error:
                self._recover(error)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _first(self, query: str, *values: object) -> tuple[Any, ...] | None:
        try:
            return self._database.execute(query, values).fetchone() if self._database else None
        except sqlite3.DatabaseError as error:
            self._recover(error)
            return None

    def _open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not (tag := self._path.with_name("CACHEDIR.TAG")).exists():
            tag.write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        self._database = sqlite3.connect(self._path, timeout=120)
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        check_format(f"The feature cache {self._path}", version, FORMAT)
        if version < FORMAT:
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


def _intact(row: tuple[Any, ...] | None) -> Embedded | None:
    """SQLite does not notice zeros within a value. A problem without content may have been a passing one."""
    if row is None:
        return None
    *fields, checksum = row
    embedded = Embedded(*fields)
    if not embedded.content or not isinstance(embedded.signature, bytes) or not isinstance(embedded.vector, bytes):
        return None
    if checksum is None:
        return None if embedded.vector.endswith(bytes(256)) else embedded
    return embedded if checksum == embedded.checksum() else None


def _file_key(location: str) -> bytes:
    return hashlib.sha256(location.encode()).digest()[:16]  # a URL may hold a password


@contextlib.contextmanager
def open_cache(folder: Path, backbone_key: str, progress: Progress | None = None) -> Iterator[FeatureCache]:
    cache = FeatureCache(folder / "features" / f"{backbone_key}.sqlite", progress or Progress())
    with contextlib.closing(cache):
        yield cache
