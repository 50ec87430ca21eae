"""What the models of both tasks share: a mapping from each category to its model, and reading pictures for them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from raysgl.data.backbone import Backbone
from raysgl.data.dataset import category_name
from raysgl.detectors.registry import CLASSES
from raysgl.detectors.saving import from_bytes
from raysgl.errors import RaysglError, unknown
from raysgl.features import backbones
from raysgl.options import ModelOptions
from raysgl.runs.folder import RunFolder
from raysgl.runs.weights import carried_backbone
from raysgl.scoring.store import Index, ModelEntry

# Features, a row per image; or PIL images, their files' bytes or their paths; or one of those.
Inputs = Any
Model = TypeVar("Model")


class SavedModels(Mapping[str, Model]):
    """Models are read when first used. `false_alarms` moves their probability of 0.5 to that share of good pictures."""

    def __init__(self, run: RunFolder, index: Index, options: ModelOptions) -> None:
        self.run, self.options = run, options
        self.false_alarms = options.false_alarms
        self.index = index
        self.method: str = options.method or index.method
        self.entries = {
            name: self._served(saved[self.method]) for name, saved in index.entries.items() if self.method in saved
        }
        if not self.entries:
            raise unknown("saved method", self.method, next(iter(index.entries.values())))
        self._loaded: dict[str, Model] = {}

    def __getitem__(self, category: object) -> Model:
        name = category_name(category)
        if name not in self._loaded:
            entry = self.entries[name]
            self._loaded[name] = self._model(name, from_bytes(self.file_of(name), entry.file, CLASSES), entry)
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"<{len(self)} {self.method} models of {self.run}>"

    def file_of(self, category: str) -> bytes:
        return self.run.read(f"models/{self.entries[category].file}")

    @cached_property
    def backbone(self) -> Backbone:
        if self.index.backbone is None:
            raise RaysglError(
                f"{self.run} was trained on ready-made features. Give features of the same kind, not images."
            )
        return self._located(self.index.backbone)

    def _located(self, record: Backbone) -> Backbone:
        carried = carried_backbone(self.run, record)
        return carried or backbones.from_record(record, self.options.backbone, self.options.downloads)

    def _served(self, entry: ModelEntry) -> ModelEntry:
        return entry

    def _model(self, category: str, detector: Any, entry: ModelEntry) -> Model:
        raise NotImplementedError


def filed_as(category: Any, count: int) -> list[str]:
    filed = [""] * count if category is None else [category_name(name) for name in category]
    if len(filed) != count:
        raise RaysglError(f"Got {count} images and {len(filed)} categories. Give one category for each image.")
    return filed
