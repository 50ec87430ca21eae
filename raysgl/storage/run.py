"""The RUN folder: what it was started with, its journal, and its files."""

import json
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import pandas as pd

from raysgl.errors import RaysglError, check_format
from raysgl.storage import files, tables
from raysgl.storage.marker import FORMAT, FORMAT_1_OUTPUTS, Marker, family
from raysgl.urls import shown_url

MARKER = "raysgl-run.json"
SUMMARY = "summary.json"
INDEX = "models/index.json"
# These two hold the user's own work, so they are no outputs, and starting again leaves them.
DECISIONS = "decisions.csv"
QUARANTINE = "quarantine.json"
QUARANTINE_TAG = ".raysgl-quarantine"  # in a quarantine folder; it holds the run's id


class RunFolder:
    def __init__(self, location: str) -> None:
        self.location = files.absolute(location)
        self._fs, self._root = files.filesystem(self.location)
        self._real = None if files.is_url(self.location) else os.path.realpath(self.location)
        self._earlier: set[str] | None = None  # what earlier commands left, once this one has begun
        self._may_replace = False

    def __str__(self) -> str:
        return shown_url(self.location)

    @cached_property
    def marker(self) -> Marker:
        if not self.exists(MARKER):
            return Marker()
        with files.reaching(f"read {MARKER} in {self}"):
            return Marker.from_json(self.read_json(MARKER, FORMAT))

    def summary(self) -> dict[str, Any]:
        """Refuses a run that has no results."""
        if self.exists(SUMMARY):
            return self.read_json(SUMMARY, FORMAT)
        if self.exists(MARKER):
            raise RaysglError(f"{self} is unfinished. Run its command again.")
        raise RaysglError(f"{self} is not a raysgl run. Give the --out folder of one.")

    def begin(self, facts: Mapping[str, Any], *, overwrite: bool) -> None:
        """Start the run, or check that this is the same command as before. The caller holds the lock."""
        started = self.exists(MARKER)
        if not started:
            self.marker.outputs = list(FORMAT_1_OUTPUTS)  # the names that a stranger's folder must not have
        names = self._listing()
        outputs = self._outputs_among(names)
        if outputs and not started and not overwrite:
            raise RaysglError(
                f"{self} is not a raysgl run, but holds {outputs[0]}. Choose another --out, or add --overwrite."
            )
        self._remove([name for name in names if name.endswith(files.PARTIAL)])
        self._may_replace, self._earlier = overwrite, set()
        if overwrite or not started:
            self._remove(outputs)
            self.marker = Marker(replaces=[*self.marker.replaces[-4:], self.marker.id] if started else [])
        elif self._has_work(outputs) or facts.items() <= self.marker.started_with.items():
            self._earlier = set(outputs)
        else:  # a run that stopped before any work has nothing to lose by a mended command
            self.marker = Marker(outputs=self.marker.outputs, replaces=[*self.marker.replaces[-4:], self.marker.id])
        self.require(facts)

    def require(self, facts: Mapping[str, Any]) -> None:
        """Record facts that the journal depends on, or refuse if they differ from the recorded ones."""
        known = self.marker.started_with
        for key, value in facts.items():
            if known.setdefault(key, value) != value:
                what = "other DATA" if key.startswith("data_") else f"{key.replace('_', '-')} {known[key]}, not {value}"
                raise RaysglError(f"{self} was started with {what}. Choose another --out, or add --overwrite.")
        self.save_marker()

    def renew(self, facts: Mapping[str, Any]) -> None:
        """Record facts that may change. The caller sees to it that no stale work is used."""
        self.marker.started_with |= facts
        self.save_marker()

    def save_marker(self) -> None:
        self.write_json(MARKER, self.marker.to_json())

    def owns(self, name: str) -> bool:
        """Whether this is a run, and a file of this name is its own, or would be."""
        if not self.exists(MARKER):
            return False
        name = name.lower()  # many file systems do not tell
        return name in (MARKER, DECISIONS, QUARANTINE) or family(name) in self.marker.outputs

    def has_work(self) -> bool:
        return self._has_work(self._outputs_among(self._listing()))

    def had(self, name: str) -> bool:
        """Whether an earlier command left this file."""
        return self.exists(name) if self._earlier is None else name in self._earlier

    def recall(self, kind: str, key: str) -> Any:
        """A finished piece of work, or None."""
        name = f"journal/{kind}-{key}.json"
        return self.read_json(name) if self.had(name) else None

    def remember(self, kind: str, key: str, record: Any) -> None:
        self.write_json(f"journal/{kind}-{key}.json", record, indent=None)

    def forget(self, kind: str, key: str) -> None:
        self.discard(f"journal/{kind}-{key}.json")

    def discard(self, name: str) -> None:
        """Remove an earlier command's output."""
        if self._earlier and name in self._earlier:
            self._remove([name])
            self._earlier.remove(name)

    def path(self, name: str) -> str:
        path = f"{self.location}/{name}"
        if self._real and not Path(os.path.realpath(path)).is_relative_to(self._real):
            raise RaysglError(f"{name} leads out of {self}. A run's files must be inside it.")
        return path

    def exists(self, name: str) -> bool:
        with files.reaching(f"read {self}"):
            return bool(self._fs.exists(f"{self._root}/{name}"))

    def read(self, name: str) -> bytes:
        with files.reaching(f"read {name} in {self}"), files.open_bytes(self.path(name)) as file:
            return file.read()

    def read_json(self, name: str, supported: int | None = None) -> Any:
        with files.reaching(f"read {name} in {self}"):
            record = json.loads(self.read(name))
            if supported:
                check_format(f"{name} in {self}", record.get("format"), supported)
        return record

    def read_table(self, name: str) -> pd.DataFrame:
        with files.reaching(f"read {name} in {self}"):
            return tables.read_table(self.read(name))

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        self._claim(name)
        return files.writing(self.path(name))

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file:
            file.write(data)

    def write_json(self, name: str, record: Any, *, indent: int | None = 2) -> None:
        self.write(name, json.dumps(record, indent=indent).encode())

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        with self.writing(name) as file:
            tables.write_table(table, file)

    def _claim(self, name: str) -> None:
        """Enter an output in the marker, so that starting again removes it, and nothing of the user's."""
        if name in (MARKER, DECISIONS, QUARANTINE) or family(name) in self.marker.outputs:
            return
        if self.exists(name) and not self._may_replace:
            raise RaysglError(f"{self} holds {name}, which raysgl did not write. Move it away, and run this again.")
        self.marker.outputs.append(family(name))
        self.save_marker()

    def _listing(self) -> list[str]:
        with files.reaching(f"read {self}"):
            return [path.removeprefix(f"{self._root}/") for path in self._fs.find(self._root, maxdepth=2)]

    def _outputs_among(self, names: list[str]) -> list[str]:
        return [name for name in names if family(name) in self.marker.outputs]

    @staticmethod
    def _has_work(outputs: list[str]) -> bool:
        return any(name.startswith(("journal/", "evidence", SUMMARY)) for name in outputs)

    def _remove(self, names: list[str]) -> None:
        """The summary goes first: without it, nobody takes what is left for a finished run."""
        for name in sorted(names, key=lambda name: name != SUMMARY):
            with files.reaching(f"remove {name} from {self}"):
                self._fs.rm_file(f"{self._root}/{name}")
