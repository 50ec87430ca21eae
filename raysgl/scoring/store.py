"""RUN/models: a safetensors file for each category and method, and an index."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from raysgl.data.backbone import Backbone
from raysgl.data.storage.files import reaching
from raysgl.detectors.base import Detector
from raysgl.detectors.scaling import shuffled
from raysgl.errors import RaysglError
from raysgl.features.region import Region
from raysgl.options import TaskName
from raysgl.runs.files import FORMAT, INDEX
from raysgl.runs.folder import RunFolder
from raysgl.sampling import digest
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.thresholds import threshold_for

REFERENCE_ROWS = 200
_OF_PRODUCTS = ("good_scores", "defect_scores", "centre")


@dataclass(frozen=True)
class Packed:
    """A fitted model on its way from a worker to the run."""

    data: bytes
    calibration: Calibration


@dataclass(frozen=True)
class ModelEntry:
    file: str
    calibration: Calibration
    good_scores: Sequence[float] = ()  # of good pictures that it did not learn, in order
    defect_scores: Sequence[float] = ()  # of the real defects that guided it
    centre: Sequence[float] = ()  # a product's mean token, which tells it from the others
    memory: str = ""  # the file with what it needs to learn more

    def flagging(self, false_alarms: float | None) -> "ModelEntry":
        """A product's model, with its threshold for this share of good pictures, if one is given."""
        if false_alarms is None:
            return self
        return replace(self, calibration=Calibration.around(threshold_for(self.good_scores, false_alarms)))

    def to_json(self) -> dict[str, Any]:
        lists = {name: list(values) for name in _OF_PRODUCTS if (values := getattr(self, name))}
        return (
            {"file": self.file, "scale": asdict(self.calibration)}
            | lists
            | ({"memory": self.memory} if self.memory else {})
        )

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "ModelEntry":
        lists = {name: record.get(name, ()) for name in _OF_PRODUCTS}
        return cls(record["file"], Calibration(**record["scale"]), **lists, memory=record.get("memory", ""))


Entries = dict[str, dict[str, ModelEntry]]  # by category, then method


@dataclass(frozen=True)
class Index:
    entries: Entries
    method: str  # the one that the run chose
    backbone: Backbone | None
    width: int
    unjudged: Mapping[str, str] = field(default_factory=dict)  # the run's categories without a model, and why
    basis: str = ""  # a cleaning's `models_basis` when these were fitted
    learned_from: Mapping[str, str] = field(default_factory=dict)  # by category, a hash of its training set
    task: str = TaskName.CATEGORIES
    # For defects
    name: str = ""  # of the run, for the column `model`
    members: Sequence[Backbone] = ()  # the finest first, which is `backbone`. A method with one member has that
    region: Region | None = None
    min_area: int = 0
    picture_size: tuple[int, int] | None = None  # the commonest width and height in training


def calibrated(detector: Detector, rows: np.ndarray, negatives: np.ndarray) -> Calibration:
    """By what a fitted detector's own held-out rows and the negatives score."""
    validation = -np.concatenate([detector.seen_scores_, detector.unseen_scores_])
    if detector.uses_negatives and len(validation):  # it has learned the negatives, so only held-out ones will do
        return Calibration.validated(-detector.held_out_scores_, validation)
    alone = not len(negatives)
    reference = -detector.score_samples(shuffled(rows) if alone else negatives)
    return Calibration.fit(-detector.held_out_scores_, reference, alone=alone)


def write_model(run: RunFolder, category: str, method: str, model: Packed) -> ModelEntry:
    return ModelEntry(write_model_file(run, category, method, model.data), model.calibration)


def write_model_file(run: RunFolder, category: str, method: str, data: bytes) -> str:
    file = f"{digest(category)}-{method}.safetensors"
    run.write(f"models/{file}", data)
    return file


def write_index(run: RunFolder, index: Index, name: str = INDEX) -> None:
    categories = {
        category: {method: entry.to_json() for method, entry in entries.items()}
        for category, entries in index.entries.items()
    }
    backbone = index.backbone and index.backbone.record()
    record = {"format": FORMAT, "task": index.task, "backbone": backbone, "width": index.width, "method": index.method}
    record |= {"categories": categories, "unjudged": dict(index.unjudged)}
    record |= {"name": index.name, "members": [member.record() for member in index.members]}
    record |= {"region": index.region and index.region.to_json(), "min_area": index.min_area}
    record |= {"picture_size": index.picture_size}
    run.write_json(name, record | {"basis": index.basis, "learned_from": dict(index.learned_from)}, indent=None)


def read_index(run: RunFolder, name: str = INDEX) -> Index:
    if not run.exists(name):
        raise RaysglError(f"{run} holds no models. Give a finished run of clean, search or evaluate.")
    record = run.read_json(name, FORMAT)
    with reaching(f"read {name} in {run}"):
        entries = {
            category: {method: ModelEntry.from_json(entry) for method, entry in saved.items()}
            for category, saved in record["categories"].items()
        }
        values = {key: record[key] for key in ("task", "method", "width", "unjudged", "basis", "learned_from")}
        values |= {"name": record["name"], "members": list(map(Backbone.from_json, record["members"]))}
        values |= {"region": Region.from_json(record["region"]), "min_area": record["min_area"]}
        values |= {"picture_size": record["picture_size"] and tuple(record["picture_size"])}
        return Index(entries, backbone=Backbone.from_json(record["backbone"]), **values)
