"""The RUN folder: what it was started with, its journal, and its files."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import IO, Any

import pandas as pd

from raysgl.errors import RaysglError, check_format, redact
from raysgl.storage import files, tables

FORMAT = 1
MARKER = "raysgl-run.json"
SUMMARY = "summary.json"
INDEX = "models/index.json"
QUARANTINE = "quarantine.json"
_OWN = re.compile(
    r"summary\.json|report\.html|kept\.npz|(front|candidates|metrics|scores|skipped|kept)\.csv"
    r"|journal/[a-z]+-[0-9a-f]+\.json|models/(index\.json|[0-9a-f]{16}-[a-z-]+\.safetensors)|thumbnails/[0-9a-f]{64}\.jpg"
    r"|plots/(front|roc|methods|auc-by-category|f1-by-category|rounds|train-outliers|boundaries)\.png"
    r"|tables/(trials|means|paired|rounds|sparsity|train-outliers|categories)\.csv"
    rf"|(\w+/)?\.[0-9a-f]{{32}}{re.escape(files.PARTIAL)}"
)


def digest(*parts: object) -> str:
    """A name that is safe in any file system, whatever the parts hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


class RunFolder:
    def __init__(self, location: str) -> None:
        self.location = files.absolute(location)
        self._fs, self._root = files.filesystem(self.location)
        self._real = None if files.is_url(self.location) else os.path.realpath(self.location)
        self._earlier: set[str] = set()
        self.marker: dict[str, Any] = {}

    def __str__(self) -> str:
        return redact(self.location)

    @classmethod
    def finished(cls, location: str) -> tuple["RunFolder", dict[str, Any]]:
        """A run that has results, and its summary."""
        run = cls(location)
        if not run.exists(SUMMARY):
            state = (
                "is unfinished. Run its command again"
                if run.exists(MARKER)
                else "is not a raysgl run. Give the --out folder of one"
            )
            raise RaysglError(f"{location} {state}.")
        return run, run.read_json(SUMMARY, FORMAT)

    def begin(self, command: str, training: Mapping[str, Any], *, overwrite: bool) -> None:
        """Start the run, or check that this is the same command on the same data. The caller holds the lock."""
        started, own = self.exists(MARKER), self._own_files()
        if own and not started and not overwrite:
            raise RaysglError(
                f"{self} is not a raysgl run, but holds {own[0]}. Choose another --out, or add --overwrite."
            )
        if overwrite and self.exists(QUARANTINE):
            raise RaysglError(f"{self} has images in quarantine. Run `raysgl restore` first, or choose another --out.")
        for name in sorted(own, key=lambda name: name != SUMMARY):
            if overwrite or name.endswith(files.PARTIAL):
                with files.reaching(f"remove {name} from {self}"):
                    self._fs.rm_file(f"{self._root}/{name}")
        self.marker = {"format": FORMAT, "id": uuid.uuid4().hex, "started_with": {}}
        facts = {"command": command, **training}
        if started and not overwrite:
            earlier, self._earlier = self.read_json(MARKER, FORMAT), set(own)
            # A run that stopped before any work has nothing to lose by a mended command.
            if (
                any(name.startswith(("journal/", SUMMARY)) for name in own)
                or facts.items() <= earlier["started_with"].items()
            ):
                self.marker = earlier
        self.require(facts)

    def require(self, facts: Mapping[str, Any]) -> None:
        """Record facts that the journal depends on, or refuse if they differ from the recorded ones."""
        known = self.marker["started_with"]
        for key, value in facts.items():
            if known.setdefault(key, value) != value:
                what = "other DATA" if key.startswith("data_") else f"{key.replace('_', '-')} {known[key]}, not {value}"
                raise RaysglError(f"{self} was started with {what}. Choose another --out, or add --overwrite.")
        self.write_json(MARKER, self.marker)

    def had(self, name: str) -> bool:
        """Whether an earlier command left this file."""
        return name in self._earlier

    def recall(self, kind: str, key: str) -> Any:
        """A finished piece of work, or None."""
        name = f"journal/{kind}-{key}.json"
        return self.read_json(name) if self.had(name) else None

    def remember(self, kind: str, key: str, record: Any) -> None:
        self.write_json(f"journal/{kind}-{key}.json", record, indent=None)

    def path(self, name: str) -> str:
        path = f"{self.location}/{name}"
        if self._real and os.path.commonpath([self._real, os.path.realpath(path)]) != self._real:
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
        return files.writing(self.path(name))

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file:
            file.write(data)

    def write_json(self, name: str, record: Any, *, indent: int | None = 2) -> None:
        self.write(name, json.dumps(record, indent=indent).encode())

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        with self.writing(name) as file:
            tables.write_table(table, file)

    def _own_files(self) -> list[str]:
        with files.reaching(f"read {self}"):
            names = [path.removeprefix(f"{self._root}/") for path in self._fs.find(self._root, maxdepth=2)]
        return [name for name in names if _OWN.fullmatch(name)]
