"""Judging a picture of a product: whether it is flawed, and where."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.data.pixels.decoding import Decoding
from raysgl.detectors.defects import DefectDetector, Inspected, Patches
from raysgl.features.patches import embed_patches
from raysgl.features.resizing import Size
from raysgl.numerics import squared_norms
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.heatmaps import grey_levels, worst_spot
from raysgl.scoring.reasons import DEFECT, UNREADABLE


@dataclass(frozen=True)
class ServedProduct:
    detector: DefectDetector
    calibration: Calibration
    threshold: float  # on the score's scale
    centre: Sequence[float]  # its mean token, which tells it from other products


@dataclass(frozen=True)
class DefectVerdict:
    """Sizes and places are those of the upright original. A picture that was not judged has no score."""

    product: str
    is_flagged: bool
    probability: float
    reason: str
    threshold: float = np.nan
    inspected: Inspected | None = None
    size: Size = (1, 1)

    @property
    def score(self) -> float:
        return float(self.inspected.score) if self.inspected else np.nan

    def cells(self) -> dict[str, object]:
        """Its part of a row of scores."""
        x, y = worst_spot(self.inspected, self.size) if self.inspected else (None, None)
        row = {"score": self.score, "probability": self.probability, "outlier": int(self.is_flagged)}
        return row | {"reason": self.reason, "x": x, "y": y}

    def heatmap(self) -> np.ndarray:
        """uint8, of the picture's shape. It reaches 128 exactly if the picture is flagged."""
        if self.inspected is None:
            return np.full(self.size[::-1], 255, np.uint8)
        return grey_levels(self.inspected, self.size[::-1], self.threshold).astype(np.uint8)


@dataclass(frozen=True)
class DefectJudge:
    backbone: Backbone
    products: Mapping[str, ServedProduct]
    least_side = None

    @property
    def decoding(self) -> Decoding:
        return self.backbone.decoding

    def judge(self, pictures: Sequence[Image.Image], filed: Sequence[str], device: str) -> list[DefectVerdict]:
        embedded = embed_patches(self.backbone, pictures, device)
        return [
            self.verdict(bands.patches(), picture.size, name)
            for bands, picture, name in zip(embedded, pictures, filed, strict=True)
        ]

    def unreadable(self, problem: str, filed: str) -> DefectVerdict:
        return DefectVerdict(filed, True, np.nan, f"{UNREADABLE}: {problem}")

    def verdict(self, patches: Patches, size: Size, filed: str) -> DefectVerdict:
        """As the product that it is filed under or, if that is unknown, as the one that it is most like."""
        name = filed if filed in self.products else list(self.products)[self.nearest_product(patches)]
        product = self.products[name]
        inspected = product.detector.inspect(patches)
        is_flagged = bool(inspected.score >= product.threshold)
        probability = float(product.calibration.probability(np.array(inspected.score)))
        reason = DEFECT if is_flagged else ""
        return DefectVerdict(name, is_flagged, probability, reason, product.threshold, inspected, size)

    def nearest_product(self, patches: Patches) -> np.integer:
        centres = np.array([product.centre for product in self.products.values()], np.float32)
        return squared_norms(patches.rows().mean(axis=0) - centres).argmin()
