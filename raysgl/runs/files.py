"""A run's files by name. Several can be replaced in one step, and files in memory can stand in for stored ones."""

import io
import json
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import pandas as pd

from raysgl.data.storage import csv_files, files
from raysgl.data.storage.tags import RUN_TAG
from raysgl.data.storage.user_csv import InMemory
from raysgl.errors import RaysglError, check_format
from raysgl.urls import is_url, shown_url

FORMAT = 4  # of the marker, the summary and the models' index
MARKER = RUN_TAG
SUMMARY = "summary.json"
SKIPPED = "skipped.csv"
INDEX = "models/index.json"
EVIDENCE = "evidence.zip"
# These two hold the user's own work, so they are no outputs, and starting again leaves them.
DECISIONS = "decisions.csv"
QUARANTINE = "quarantine.json"

STAGE = ".raysgl-next"  # holds the files of a change
COMMIT = f"{STAGE}/.commit"  # from the moment that this exists, those are the run's


class Folder:
    def __init__(self, location: str) -> None:
        self.location = files.absolute(location)
        self.memory: dict[str, bytes] = {}
        self._fs, self._root = files.filesystem(self.location)
        self._real = None if is_url(self.location) else os.path.realpath(self.location)
        self._is_changing = self._is_in_memory = False

    def __str__(self) -> str:
        return shown_url(self.location)

    def path(self, name: str) -> str:
        """Where the file belongs."""
        path = f"{self.location}/{name}"
        if self._real and not Path(os.path.realpath(path)).is_relative_to(self._real):
            raise RaysglError(f"{name} leads out of {self}. A run's files must be inside it.")
        return path

    def place(self, name: str) -> str:
        """Where it is now."""
        return self.path(_staged(name) if self._is_staged(name) else name)

    def exists(self, name: str) -> bool:
        """It looks in the order that a change moves a file, so that none slips past."""
        return name in self.memory or self._is_stored(name) or self._is_staged(name) or self._is_stored(name)

    def read(self, name: str) -> bytes:
        if name in self.memory:
            return self.memory[name]
        with files.reaching(f"read {name} in {self}"):
            with suppress(FileNotFoundError), files.open_bytes(self.place(name)) as file:
                return file.read()
            with files.open_bytes(self.place(name)) as file:  # another command's change was moving it
                return file.read()

    def read_json(self, name: str, supported: int | None = None) -> Any:
        with files.reaching(f"read {name} in {self}"):
            record = json.loads(self.read(name))
            if supported:
                check_format(f"{name} in {self}", record.get("format"), supported)
        return record

    def read_if_format(self, name: str, number: int) -> dict[str, Any]:
        """A JSON file of just this format; else nothing."""
        record = self.read_json(name) if self.exists(name) else {}
        return record if record.get("format") == number else {}

    def as_user_file(self, name: str) -> InMemory:
        """For the readers of files that a person may have edited."""
        file = InMemory(self.path(name))
        file.data = self.read(name)
        return file

    def read_table(self, name: str) -> pd.DataFrame:
        with files.reaching(f"read {name} in {self}"):
            return csv_files.read_table(self.read(name))

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        if self._is_in_memory:
            yield (buffer := io.BytesIO())
            self.memory[name] = buffer.getvalue()
            return
        with files.writing(self.path(_staged(name) if self._is_changing else name)) as file:
            yield file

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file:
            file.write(data)

    def write_json(self, name: str, record: Any, *, indent: int | None = 2) -> None:
        self.write(name, json.dumps(record, indent=indent).encode())

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        with self.writing(name) as file:
            csv_files.write_table(table, file)

    def remove(self, names: list[str]) -> None:
        """The summary goes first: without it, nobody takes what is left for a finished run."""
        for name in sorted(names, key=lambda name: name != SUMMARY):
            with files.reaching(f"remove {name} from {self}"):
                self._fs.rm_file(f"{self._root}/{name}")

    def names(self) -> list[str]:
        with files.reaching(f"read {self}"):
            return [path.removeprefix(f"{self._root}/") for path in self._fs.find(self._root, maxdepth=2)]

    @contextmanager
    def in_memory(self) -> Iterator[None]:
        """What is written in this block only goes to `memory`."""
        self._is_in_memory = True
        try:
            yield
        finally:
            self._is_in_memory = False

    @contextmanager
    def change(self) -> Iterator[None]:
        """What is written in this block becomes the run's all at once, or not at all. The caller holds the lock."""
        self._is_changing = True
        try:
            yield
        except BaseException:
            with suppress(RaysglError):
                self.finish_change()
            raise
        finally:
            self._is_changing = False
        self.write(COMMIT, b"")
        self.finish_change()

    def finish_change(self) -> None:
        """Put a committed change in its place, or drop one that was cut short. This may itself be cut short.

        The summary is away while the other files move, so that no program pairs the old one with new findings.
        """
        if not self._is_stored(STAGE):
            return
        self.path(STAGE)
        with files.reaching(f"write to {self}"):
            staged = [unquote(posixpath.basename(path)) for path in self._fs.find(f"{self._root}/{STAGE}")]
            names = [name for name in staged if not name.startswith(".")] if self._is_stored(COMMIT) else []
            if SUMMARY in names and self._is_stored(SUMMARY):
                self.remove([SUMMARY])
            for name in sorted(names, key=lambda name: name == SUMMARY):
                files.move(self.path(_staged(name)), self.path(name))
            self._fs.rm(f"{self._root}/{STAGE}", recursive=True)

    def _is_staged(self, name: str) -> bool:
        return (self._is_changing or self._is_stored(COMMIT)) and self._is_stored(_staged(name))

    def _is_stored(self, name: str) -> bool:
        with files.reaching(f"read {self}"):
            return bool(self._fs.exists(f"{self._root}/{name}"))


def _staged(name: str) -> str:
    return f"{STAGE}/{quote(name, safe='')}"
