"""The record of moves. It is kept twice: in RUN, and in the quarantine folder, so that either can be restored from.

It is written before the first move, and lists moves that may or may not have happened. The disk says which did.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from raysgl.cleaning.actions.disk import remove_empty_folders
from raysgl.cleaning.actions.moves import Move
from raysgl.cleaning.decisions.policy import Policy
from raysgl.data.storage.files import PARTIAL, reaching, writing
from raysgl.data.storage.tags import QUARANTINE_TAG
from raysgl.errors import RaysglError, check_format
from raysgl.runs.files import QUARANTINE
from raysgl.runs.folder import RunFolder
from raysgl.runs.origin import Origin, Relocation, same_place

FORMAT = 2
SECOND_COPY = ".raysgl-quarantine.json"


@dataclass
class Record:
    run_id: str
    origin: Origin  # of DATA, as seen from RUN
    folder: Path
    moves: list[Move] = field(default_factory=list)
    policy: Policy = field(default_factory=Policy)  # all that has been applied since the last restore
    run: RunFolder | None = None

    @property
    def data(self) -> Path:
        return Path(self.origin.root).resolve()

    def save(self) -> None:
        if not self.moves:
            self._erase()
            return
        if not (self.folder / QUARANTINE_TAG).exists():
            with writing(str(self.folder / QUARANTINE_TAG)) as file:
                file.write(self.run_id.encode())
        with writing(str(self.folder / SECOND_COPY)) as file:
            file.write(json.dumps(self._to_json(), indent=2).encode())
        if self.run:
            self.run.write_json(QUARANTINE, self._to_json())

    def _to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "id": self.run_id,
            "folder": str(self.folder),
            "origin": self.origin.to_json(),
            "policy": self.policy.to_json(),
            "moves": [asdict(move) for move in self.moves],
        }

    def _erase(self) -> None:
        """In an order that lets any command go on after an interruption."""
        if _is_tagged(self.folder, self.run_id):
            remove_empty_folders(self.folder)
        if self.run:
            Path(self.run.path(QUARANTINE)).unlink(missing_ok=True)
        if not _is_tagged(self.folder, self.run_id):
            return
        (self.folder / SECOND_COPY).unlink(missing_ok=True)
        for partial in self.folder.glob(f".*{PARTIAL}"):
            partial.unlink()
        if os.listdir(self.folder) == [QUARANTINE_TAG]:
            (self.folder / QUARANTINE_TAG).unlink()
            _remove_if_empty(self.folder)
            if self.folder.parent.name.endswith("-quarantine"):
                _remove_if_empty(self.folder.parent)

    def check_places(self) -> None:
        """Refuse unless DATA is there, and the folder is this run's, or is free."""
        if not self.data.is_dir():
            raise RaysglError(
                f"The run's DATA, {self.origin.root}, is not there. Put it back, or run this where it is."
            )
        if self.folder.is_relative_to(self.data) or self.data.is_relative_to(self.folder):
            raise RaysglError(f"The quarantine folder {self.folder} must be apart from DATA. Choose another with --to.")
        with reaching(f"read {self.folder}"):
            if _is_tagged(self.folder, self.run_id):
                self._check_serves_our_data()
            elif self.folder.exists() and any(not path.name.endswith(PARTIAL) for path in self.folder.iterdir()):
                raise RaysglError(
                    f"{self.folder} is not this run's quarantine folder, and is not empty. Choose another with --to."
                )
            elif self.moves:
                raise RaysglError(
                    f"The quarantine folder {self.folder} is not there. Mount it or put it back. "
                    f"If you deleted it for good, delete {self.run}/{QUARANTINE} too."
                )

    def _check_serves_our_data(self) -> None:
        """A copied project may still name the original's folder."""
        if (self.folder / SECOND_COPY).is_file():
            served = _from_second_copy(self.folder).data
            if served.is_dir() and not same_place(served, self.data):
                raise RaysglError(
                    f"{self.folder} holds the images of {served}, not of {self.data}. Restore them there."
                )


def usual_folder(data: str, run_id: str) -> Path:
    real = Path(data).resolve()
    return real.parent / f"{real.name}-quarantine" / hashlib.sha256(run_id.encode()).hexdigest()[:8]


def record_of_run(run: RunFolder, run_id: str, origin: Origin) -> Record:
    """The stored record, or an empty one. `origin` is as it was stored."""
    if not run.exists(QUARANTINE):
        here = origin.seen_from(run.location)
        return Record(run_id, here, usual_folder(here.root, run_id), run=run)
    stored = run.read_json(QUARANTINE, FORMAT)
    with reaching(f"read {QUARANTINE} in {run}"):
        record = _from_json(stored)
    relocation = record.origin.relocation(run.location)
    return replace(_relocated(record, relocation, run.location), run=run)


def records_in_folder(folder: Path) -> list[Record]:
    """Those in a quarantine folder, or in the folders within it."""
    holders = (
        [folder] if (folder / SECOND_COPY).is_file() else [path.parent for path in folder.glob(f"*/{SECOND_COPY}")]
    )
    return [_from_second_copy(holder.resolve()) for holder in sorted(holders)]


def _from_second_copy(folder: Path) -> Record:
    with reaching(f"read {folder / SECOND_COPY}"):
        stored = json.loads((folder / SECOND_COPY).read_bytes())
        check_format(str(folder / SECOND_COPY), stored.get("format"), FORMAT)
        record = _from_json(stored)
    relocation = replace(record.origin, anchor=str(record.folder)).relocation(str(folder))
    run = RunFolder(relocation(record.origin.anchor))
    is_ours = run.exists(QUARANTINE) and run.marker.id == record.run_id
    return replace(
        record, origin=record.origin.moved(relocation, run.location), folder=folder, run=run if is_ours else None
    )


def _from_json(stored: Mapping[str, Any]) -> Record:
    moves = [Move(**move) for move in stored["moves"]]
    folder = Path(stored["folder"]).resolve()
    return Record(stored["id"], Origin.from_json(stored["origin"]), folder, moves, Policy.from_json(stored["policy"]))


def _relocated(record: Record, relocation: Relocation, anchor: str) -> Record:
    """The folder has moved with the project if it is found there. One on another disk has not."""
    nearby = Path(relocation(str(record.folder)))
    folder = nearby.resolve() if _is_tagged(nearby, record.run_id) else record.folder
    return replace(record, origin=record.origin.moved(relocation, anchor), folder=folder)


def _is_tagged(folder: Path, run_id: str) -> bool:
    tag = folder / QUARANTINE_TAG
    return tag.is_file() and tag.read_text() == run_id


def _remove_if_empty(folder: Path) -> None:
    if not os.listdir(folder) and not os.path.ismount(folder):
        folder.rmdir()
