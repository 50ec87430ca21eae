"""raysgl-run.json: what a run was started with, and which files in its folder are its own."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from raysgl.storage.origin import Origin

FORMAT = 2
_KEY = "<key>"  # in a family's name: any hash or serial number
_KEY_PATTERN = re.compile(r"(?<![a-z0-9])[0-9a-f]{4,}(?![a-z0-9])")

# Format 1 kept no list of its outputs. These are what it could write, so the list never changes.
FORMAT_1_OUTPUTS = (
    *("summary.json", "report.html", "kept.npz", "models/index.json", f"thumbnails/{_KEY}.jpg"),
    *(f"{name}.csv" for name in ("front", "candidates", "metrics", "scores", "skipped", "kept")),
    *(f"journal/{kind}-{_KEY}.json" for kind in ("generation", "trial", "judged", "model")),
    *(f"models/{_KEY}-{method}.safetensors" for method in ("adae-plus", "adae-sgl", "rocsvm")),
    *(f"plots/{name}.png" for name in ("front", "roc", "methods", "rounds", "train-outliers", "boundaries")),
    *(f"plots/{measure}-by-category.png" for measure in ("auc", "f1")),
    *(f"tables/{name}.csv" for name in ("trials", "means", "paired", "rounds", "sparsity", "train-outliers")),
    "tables/categories.csv",
)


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
    replaces: list[str] = field(default_factory=list)  # the ids of the runs that --overwrite replaced in this folder
    backbone: dict[str, Any] | None = None  # its record, once the engine is chosen

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Marker":
        if record["format"] == 1:
            return cls(record["id"], record["started_with"], outputs=list(FORMAT_1_OUTPUTS))
        origin = record["origin"] and Origin(**record["origin"])
        values: dict[str, Any] = {key: value for key, value in record.items() if key not in ("format", "origin")}
        return cls(**values, origin=origin)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}
