"""LINE/record.db: every verdict, the pictures that are kept, people's marks, and which run served when."""

import json
import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from importlib import resources
from typing import Any, NamedTuple

from raysgl.errors import RaysglError, check_format, describe

FORMAT = 1
FILE = "record.db"
LATEST = 1000  # pictures that are kept whatever their verdict
SAMPLED = 20  # of the older good ones, one in so many is kept
Row = dict[str, Any]


class RecordError(RaysglError):
    """The record cannot be read or written."""


class Mark(StrEnum):
    GOOD = "good"
    DEFECT = "defect"


class SeenFile(NamedTuple):
    """It is stored in one step with its verdict, so that no file is lost or judged twice."""

    place: bytes
    stamp: str  # changes when the file does. A video's is the number of frames that were judged
    content: str


class Serving(NamedTuple):
    id: int
    run: str  # its folder
    model: str
    back_to: int | None  # the `id` that Go back returns to


@dataclass
class Filters:
    limit: int = 100
    before: int | None = None  # an id
    verdict: str | None = None
    camera: str | None = None
    serial: str | None = None
    product: str | None = None
    model: str | None = None
    path: str | None = None
    mark: str | None = None  # or "any", or "none"
    flagged: bool | None = None
    since: datetime | None = None
    until: datetime | None = None

    def conditions(self) -> dict[str, Any]:
        """Each SQL condition that is asked for, with its one value."""
        same = ("verdict", "camera", "serial", "product", "model", "path")
        conditions = {f"{column} = ?": getattr(self, column) for column in same} | {"id < ?": self.before}
        conditions |= {"time >= ?": _seconds(self.since), "time < ?": _seconds(self.until)}
        conditions["is_flagged = ?"] = self.flagged
        if self.mark in ("any", "none"):
            conditions[f"mark IS {'NOT' if self.mark == 'any' else ''} NULL AND ?"] = True
        else:
            conditions["mark = ?"] = self.mark
        return {condition: value for condition, value in conditions.items() if value is not None}


def _seconds(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def is_line(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, FILE))


class Record:
    """Any thread, and `learn` in another process, may use it. What a method has written is on the disk."""

    def __init__(self, folder: str, room: float = float("inf")) -> None:
        self.folder, self._room = os.path.abspath(folder), room
        self._writing, self._reading = threading.Lock(), threading.Lock()
        with self._worded():
            self._writer, self._reader = self._connect(), self._connect()
            if not (version := self._writer.execute("PRAGMA user_version").fetchone()[0]):
                self._create()
        check_format(f"The record in {folder}", version or FORMAT, FORMAT)

    @classmethod
    def of_line(cls, folder: str) -> "Record":
        if not is_line(folder):
            raise RaysglError(f"{folder} is not a line. Give the --out folder of `raysgl serve`.")
        return cls(folder)

    def close(self) -> None:
        with self._writing, self._reading:
            self._reader.close()
            self._writer.close()

    def add(self, cells: Mapping[str, Any], picture: bytes, file: SeenFile | None = None) -> Row:
        """`cells` are all of a verdict's but its id, its time and its mark."""
        now, verdict = time.time(), cells["verdict"]
        searched = [cells[key] for key in ("camera", "serial", "product", "path", "model", "verdict", "outlier")]
        with self._transaction() as db:
            number = db.execute(
                "INSERT INTO verdicts (time, camera, serial, product, path, model, verdict, is_flagged, cells) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (now, *searched, json.dumps(cells)),
            ).lastrowid
            assert number is not None
            db.execute(
                "INSERT INTO minutes VALUES (?, ?, 1, ?) "
                "ON CONFLICT DO UPDATE SET count = count + 1, scores = scores + excluded.scores",
                (int(now // 60), verdict, cells["score"] or 0),
            )
            if file:
                db.execute("REPLACE INTO files VALUES (?, ?, ?)", file)
            if picture:
                is_lasting = cells["outlier"] or number % SAMPLED == 0
                db.execute("INSERT INTO pictures VALUES (?, ?, ?)", (number, len(picture), is_lasting))
                db.execute("INSERT INTO picture_bytes VALUES (?, ?)", (number, picture))
            self._make_room(db, number)
            return _as_row(db.execute(f"{_SELECT} WHERE id = ?", (number,)).fetchone())

    def verdicts(self, filters: Filters) -> list[Row]:
        """The newest first."""
        conditions = filters.conditions()
        where = " AND ".join(conditions) or "1"
        rows = self._read(f"{_SELECT} WHERE {where} ORDER BY id DESC LIMIT ?", *conditions.values(), filters.limit)
        return list(map(_as_row, rows))

    def after(self, number: int, most: int) -> list[Row]:
        """The oldest first."""
        return list(map(_as_row, self._read(f"{_SELECT} WHERE id > ? ORDER BY id LIMIT ?", number, most)))

    def verdict(self, number: int) -> Row | None:
        return next(map(_as_row, self._read(f"{_SELECT} WHERE id = ?", number)), None)

    def last_id(self) -> int:
        return self._read("SELECT coalesce(max(id), 0) FROM verdicts")[0][0]

    def picture(self, number: int) -> bytes:
        return next((row[0] for row in self._read("SELECT data FROM picture_bytes WHERE id = ?", number)), b"")

    def mark(self, number: int, mark: Mark | None, x: float | None = None, y: float | None = None) -> None:
        with self._transaction() as db:
            db.execute("UPDATE verdicts SET mark = ?, mark_x = ?, mark_y = ? WHERE id = ?", (mark, x, y, number))

    def mark_counts(self) -> dict[str, int]:
        return dict(map(tuple, self._read("SELECT mark, count(*) FROM verdicts WHERE mark IS NOT NULL GROUP BY mark")))

    def counts_since(self, first_minute: int, step: int) -> list[Row]:
        """For each span of `step` minutes and each verdict, the count and the sum of the scores."""
        query = (
            "SELECT (minute - ?1) / ?2 AS span, verdict, sum(count) AS count, sum(scores) AS scores "
            "FROM minutes WHERE minute >= ?1 GROUP BY span, verdict"
        )
        return list(map(dict, self._read(query, first_minute, step)))

    def seen(self, place: bytes) -> SeenFile | None:
        return next((SeenFile(*row) for row in self._read("SELECT * FROM files WHERE place = ?", place)), None)

    def see(self, file: SeenFile) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO files VALUES (?, ?, ?)", file)

    def setting(self, name: str, default: Any = None) -> Any:
        rows = self._read("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else default

    def set(self, name: str, value: Any) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def serving(self, number: int | None = None) -> Serving | None:
        """The latest, or that of this id. A run is found from LINE, if the two have moved together."""
        query = "SELECT * FROM servings WHERE id = coalesce(?, id) ORDER BY id DESC LIMIT 1"
        for row in self._read(query, number):
            nearby = os.path.normpath(os.path.join(self.folder, row["run_from_line"]))
            return Serving(row["id"], nearby if os.path.isdir(nearby) else row["run"], row["model"], row["back_to"])
        return None

    def start_serving(self, run: str, model: str, back_to: int | None) -> None:
        from_line = os.path.relpath(run, self.folder) if run[:1] == self.folder[:1] else run
        with self._transaction() as db:
            values = (time.time(), run, from_line, model, back_to)
            db.execute("INSERT INTO servings VALUES (NULL, ?, ?, ?, ?, ?)", values)

    def _make_room(self, db: sqlite3.Connection, newest: int) -> None:
        """The oldest pictures go first. A marked one stays, and is not counted."""
        unmarked = "(SELECT mark FROM verdicts WHERE verdicts.id = pictures.id) IS NULL"
        db.execute(f"DELETE FROM pictures WHERE id = ? AND NOT is_lasting AND {unmarked}", (newest - LATEST,))
        while db.execute("SELECT bytes FROM room").fetchone()[0] > self._room:
            db.execute(
                f"DELETE FROM pictures WHERE id = (SELECT id FROM pictures WHERE {unmarked} ORDER BY id LIMIT 1)"
            )

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(os.path.join(self.folder, FILE), timeout=5, check_same_thread=False)
        db.row_factory = sqlite3.Row
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        return db

    def _create(self) -> None:
        schema = resources.files(__package__).joinpath("assets/record.sql").read_text()
        identity = f"INSERT INTO settings VALUES ('id', '\"{uuid.uuid4().hex}\"');"
        self._writer.executescript(f"BEGIN; {schema} {identity} PRAGMA user_version = {FORMAT}; COMMIT;")

    def _read(self, query: str, *values: Any) -> list[sqlite3.Row]:
        with self._reading, self._worded():
            return self._reader.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._writing, self._worded(), self._writer:
            yield self._writer

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RecordError(f"The record in {self.folder} cannot be used: {describe(error)}.") from error


_SELECT = "SELECT *, id IN (SELECT id FROM pictures) AS has_picture FROM verdicts"


def _as_row(stored: sqlite3.Row) -> Row:
    moment = datetime.fromtimestamp(stored["time"], UTC).isoformat(timespec="milliseconds")
    row = {"id": stored["id"], "time": moment, **json.loads(stored["cells"])}
    return (
        row | {key: stored[key] for key in ("mark", "mark_x", "mark_y")} | {"has_picture": bool(stored["has_picture"])}
    )
