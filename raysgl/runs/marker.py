"""raysgl-run.json: what a run was started with, and which files in its folder are its own."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from raysgl.runs.files import DECISIONS, FORMAT, SUMMARY, Folder
from raysgl.runs.origin import Origin
from raysgl.sampling import digest

_KEY = "<key>"  # in a family's name: any hash or serial number
_KEY_PATTERN = re.compile(r"(?<![a-z0-9])[0-9a-f]{4,}(?![a-z0-9])")


def family(name: str) -> str:
    """Files whose names differ only in a key are listed once."""
    return _KEY_PATTERN.sub(_KEY, name)


@dataclass
class Marker:
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started_with: dict[str, Any] = field(default_factory=dict)  # facts that the journal depends on
    options: dict[str, Any] = field(default_factory=dict)  # of the last command, by their public names
    outputs: list[str] = field(default_factory=list)  # families, each entered before its first file is written
    origin: Origin | None = None
    is_origin_guessed: bool = False  # its anchor was not stored, and was worked out from the folders that are there
    replaces: list[str] = field(default_factory=list)  # the ids of the runs that --overwrite replaced in this folder
    backbone: dict[str, Any] | None = None  # its record, once the engine is chosen

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Marker":
        origin = record["origin"] and Origin.from_json(record["origin"])
        values: dict[str, Any] = {key: value for key, value in record.items() if key not in ("format", "origin")}
        return cls(**values, origin=origin)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self), "origin": self.origin and self.origin.to_json()}


def models_basis(run: Folder) -> str:
    """Changes with the findings and the decisions, which say what a cleaning's models learn from."""
    findings = run.read_json(SUMMARY).get("basis") if run.exists(SUMMARY) else None
    return digest(findings, run.read(DECISIONS).hex() if run.exists(DECISIONS) else "")
