"""The models of the task `defects`: each says whether a picture of its product is flawed, and where."""

import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from raysgl.detectors.defects import DefectDetector, Inspected, Patches
from raysgl.errors import RaysglError
from raysgl.features.encoder import EVERY_CORE
from raysgl.features.patches import embed_patches
from raysgl.models.base import Inputs, Picture, SavedModels, filed_as
from raysgl.models.heatmaps import grey_levels, worst_spot
from raysgl.models.store import ModelEntry

DEFECT = "a defect"  # the `reason` of a flagged picture
COLUMNS = ["score", "probability", "outlier", "suggested_category", "reason", "x", "y"]
Size = tuple[int, int]  # width and height, as the picture is seen: turned by its EXIF orientation
_thread_pools = functools.cache(ThreadpoolController)
_inspecting = threading.Lock()


class ProductModel:
    """One product's model. It takes PIL images, their files' bytes, or their paths."""

    def __init__(self, models: "ProductModels", category: str, detector: DefectDetector, entry: ModelEntry) -> None:
        self.category = category
        self.detector = detector
        self._models = models
        self._entry = entry

    def score(self, inputs: Inputs) -> np.ndarray:
        """The `score` column of `raysgl score`: about 0 for a good picture, and higher is worse."""
        return np.array([self.inspect(patches).score for patches, _ in self._models.embedded(inputs)])

    def probability(self, inputs: Inputs) -> np.ndarray:
        """The `probability` column, which is 0.5 at the run's threshold."""
        return self._entry.calibration.probability(self.score(inputs))

    def heatmap(self, image: Picture, *, threshold: float = 0.5) -> np.ndarray:
        """uint8, as high and as wide as the upright picture. It reaches 128 exactly if the picture is flagged."""
        ((patches, size),) = self._models.embedded(image)
        return grey_levels(self.inspect(patches), size, self._entry.calibration.z_at(threshold))

    def inspect(self, patches: Patches) -> Inspected:
        """On one thread: NumPy's others would go on spinning, and slow the network down for the next picture."""
        with _inspecting, _thread_pools().limit(limits=1, user_api="blas"):
            return self.detector.inspect(patches)


class ProductModels(SavedModels[ProductModel]):
    """A mapping from each product to its model."""

    def _served(self, entry: ModelEntry) -> ModelEntry:
        return entry.flagging(self.false_alarms)

    def _model(self, category: str, detector: DefectDetector, entry: ModelEntry) -> ProductModel:
        return ProductModel(self, category, detector, entry)

    def score(
        self,
        inputs: Inputs,
        category: Sequence[object] | None = None,
        *,
        threshold: float = 0.5,
        maps: bool = False,
    ) -> pd.DataFrame:
        """Judge each picture as its product or, if that is missing or unknown, as the one that it is most like.

        With `maps`, the column `heatmap` has each picture's map.
        """
        count = 1 if isinstance(inputs, Picture) else len(inputs)
        rows = []
        for filed, (patches, size) in zip(filed_as(category, count), self.embedded(inputs), strict=True):
            product = product_of(patches, filed, self.entries)
            inspected, entry = self[product].inspect(patches), self.entries[product]
            cut = entry.calibration.z_at(threshold)
            row = verdict(inspected, size, entry, cut) | {"suggested_category": "" if product == filed else product}
            rows.append(row | {"heatmap": grey_levels(inspected, size, cut)} if maps else row)
        return pd.DataFrame(rows, columns=[*COLUMNS, "heatmap"] if maps else COLUMNS)

    def embedded(self, inputs: Inputs) -> Iterator[tuple[Patches, Size]]:
        for number, item in enumerate([inputs] if isinstance(inputs, Picture) else inputs):
            if not isinstance(item, Picture):
                raise RaysglError("A model for defects looks at parts of pictures. Give PIL images, bytes or paths.")
            image = self.decoded(item, number, None)
            yield embed_patches(self.backbone, image, EVERY_CORE).patches(), image.size


def product_of(patches: Patches, filed: str, entries: Mapping[str, ModelEntry]) -> str:
    if filed in entries:
        return filed
    centre = patches.rows().mean(axis=0)
    return min(entries, key=lambda name: float(np.linalg.norm(centre - entries[name].centre)))


def verdict(inspected: Inspected, size: Size, entry: ModelEntry, cut: float) -> dict[str, Any]:
    """A picture's cells in a table of scores."""
    is_flagged, (x, y) = inspected.score >= cut, worst_spot(inspected, size)
    probability = float(entry.calibration.probability(np.array(inspected.score)))
    row = {"score": inspected.score, "probability": probability, "outlier": int(is_flagged)}
    return row | {"reason": DEFECT if is_flagged else "", "x": x, "y": y}
