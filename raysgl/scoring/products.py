"""What `raysgl.load` gives for the task `defects`."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from raysgl.data.backbone import Backbone
from raysgl.detectors.defects import DefectDetector
from raysgl.errors import RaysglError
from raysgl.options import DEFAULT_THRESHOLD
from raysgl.scoring import defects
from raysgl.scoring.defects import DefectJudge, DefectVerdict, ServedProduct
from raysgl.scoring.inspector import Inspector, Picture
from raysgl.scoring.saved import Inputs, SavedModels, filed_as
from raysgl.scoring.store import ModelEntry

COLUMNS = ["score", "probability", "outlier", "suggested_category", "reason", *defects.COLUMNS, "region_list"]


class ProductModel:
    """One product's model. It takes PIL images, their files' bytes, or their paths."""

    def __init__(self, models: "ProductModels", category: str, detector: DefectDetector) -> None:
        self.category = category
        self.detector = detector
        self._models = models

    def score(self, inputs: Inputs) -> np.ndarray:
        """The `score` column of `raysgl score`: about 0 for a good picture, and higher is worse."""
        return np.array([verdict.score for verdict in self._verdicts(inputs)])

    def probability(self, inputs: Inputs) -> np.ndarray:
        """The `probability` column, which is 0.5 at the run's threshold."""
        return np.array([verdict.probability for verdict in self._verdicts(inputs)])

    def heatmap(self, image: Picture, *, threshold: float = DEFAULT_THRESHOLD) -> np.ndarray:
        """uint8, as high and as wide as the upright picture. It reaches 128 exactly if the picture is flagged."""
        return next(self._verdicts(image, threshold)).heatmap()

    def _verdicts(self, inputs: Inputs, threshold: float = DEFAULT_THRESHOLD) -> Iterator[DefectVerdict]:
        pictures = _pictures(inputs)
        return Inspector(self._models.judge(threshold)).inspect(pictures, [self.category] * len(pictures))


class ProductModels(SavedModels[ProductModel]):
    """A mapping from each product to its model."""

    def score(
        self,
        inputs: Inputs,
        category: Sequence[object] | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        maps: bool = False,
    ) -> pd.DataFrame:
        """Judge each picture as its product or, if that is missing or unknown, as the one that it is most like.

        `region_list` has each flawed region's box, area and score. With `maps`, `heatmap` has each picture's map.
        """
        pictures, rows = _pictures(inputs), []
        filed = filed_as(category, len(pictures))
        for name, verdict in zip(filed, Inspector(self.judge(threshold)).inspect(pictures, filed), strict=True):
            row = verdict.cells() | {"suggested_category": "" if verdict.product == name else verdict.product}
            row["region_list"] = verdict.region_list()
            rows.append(row | {"heatmap": verdict.heatmap()} if maps else row)
        return pd.DataFrame(rows, columns=[*COLUMNS, "heatmap"] if maps else COLUMNS).astype(defects.PLACES)

    def judge(self, threshold: float = DEFAULT_THRESHOLD) -> DefectJudge:
        """For an `Inspector`. `threshold` is a probability."""
        products = {
            name: ServedProduct(self[name].detector, entry.calibration, entry.calibration.z_at(threshold), entry.centre)
            for name, entry in self.entries.items()
        }
        count = len(next(iter(products.values())).detector.members_)
        min_area = self.index.min_area if self.options.min_area is None else self.options.min_area
        return DefectJudge(self.index.name, self._members[:count], products, self.index.region, min_area)

    @cached_property
    def _members(self) -> list[Backbone]:
        return list(map(self._located, self.index.members))

    def _served(self, entry: ModelEntry) -> ModelEntry:
        return entry.flagging(self.false_alarms)

    def _model(self, category: str, detector: DefectDetector, entry: ModelEntry) -> ProductModel:
        return ProductModel(self, category, detector)


def _pictures(inputs: Inputs) -> list[Picture]:
    pictures = [inputs] if isinstance(inputs, Picture) else list(inputs)
    if not all(isinstance(picture, Picture) for picture in pictures):
        raise RaysglError("A model for defects looks at parts of pictures. Give PIL images, bytes or paths.")
    return pictures
