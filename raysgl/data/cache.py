"""Features by file and backbone. It is also the embedding stage's journal: each batch is committed as it arrives."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs

from raysgl.errors import check_format
from raysgl.storage.files import reaching

FORMAT = 1


class Embedded(NamedTuple):
    """What reading one file gave: a reason to skip it, or the rest."""

    problem: str = ""
    content: str = ""
    pixels: int = 0
    signature: bytes = b""
    vector: bytes = b""  # float32


def cache_folder(given: str | None) -> Path:
    return Path(given).absolute() if given else platformdirs.user_cache_path("raysgl")


class FeatureCache:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path

    def get(self, location: str, stamp: str) -> Embedded | None:
        query = "SELECT problem, content, pixels, signature, vector FROM features WHERE file = ? AND stamp = ?"
        row = self._database.execute(query, (_file_key(location), stamp)).fetchone()
        return row and Embedded(*row)

    def put(self, entries: Iterable[tuple[str, str, Embedded]]) -> None:
        with reaching(f"write the feature cache {self._path}"), self._database:
            rows = [(_file_key(location), stamp, *embedded) for location, stamp, embedded in entries]
            self._database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def _file_key(location: str) -> bytes:
    return hashlib.sha256(location.encode()).digest()[:16]  # a URL may hold a password


@contextmanager
def open_cache(folder: Path, backbone_key: str) -> Iterator[FeatureCache]:
    path = folder / "features" / f"{backbone_key}.sqlite"
    with reaching(f"open the feature cache {path} (delete it, or give --cache-dir)"):
        path.parent.mkdir(parents=True, exist_ok=True)
        if not (tag := path.with_name("CACHEDIR.TAG")).exists():
            tag.write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        database = sqlite3.connect(path, timeout=120)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        check_format(f"The feature cache {path}", version, FORMAT)
        if not version:
            columns = "file BLOB PRIMARY KEY, stamp, problem, content, pixels, signature, vector"
            database.executescript(f"CREATE TABLE IF NOT EXISTS features ({columns}); PRAGMA user_version = {FORMAT};")
    with closing(database):
        yield FeatureCache(database, path)
