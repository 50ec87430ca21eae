"""Judging a picture of a product: whether it is usable, whether it is flawed, and where."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.data.pixels.decoding import Decoding
from raysgl.detectors.defects import DefectDetector, Inspected
from raysgl.detectors.members import Patches
from raysgl.detectors.usability import Cause
from raysgl.features.patches import embed_views
from raysgl.features.region import Region, looked_at
from raysgl.features.resizing import Size
from raysgl.numerics import squared_norms
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.heatmaps import grey_levels, worst_spot
from raysgl.scoring.reasons import DEFECT, TOO_SMALL, UNREADABLE, UNUSABLE_BECAUSE
from raysgl.scoring.regions import FlawedRegion, counted, outlines_of

CLEARED = 0.05  # a picture whose flaws are too small scores this far below the threshold
COLUMNS = ["x", "y", "verdict", "model", "threshold", "regions", "area", "left", "top", "right", "bottom"]
PLACES = dict.fromkeys(("x", "y", "left", "top", "right", "bottom"), "Int64")  # whole numbers that may be missing


class Verdict(StrEnum):
    GOOD = "good"
    DEFECT = "defect"
    UNUSABLE = "unusable"


@dataclass(frozen=True)
class ServedProduct:
    detector: DefectDetector
    calibration: Calibration
    threshold: float  # on the score's scale
    centre: Sequence[float]  # its mean token, which tells it from other products


@dataclass(frozen=True)
class DefectVerdict:
    """Sizes and places are those of the upright original. A file that could not be read has no score."""

    verdict: Verdict
    product: str
    probability: float
    reason: str
    model: str
    threshold: float
    inspected: Inspected | None = None
    regions: Sequence[FlawedRegion] = ()  # the worst first
    size: Size = (1, 1)
    looked_at: Region | None = None
    finest: Patches | None = None  # without its tokens: the picture's colours and measures

    @property
    def is_flagged(self) -> bool:
        return self.verdict is not Verdict.GOOD

    @property
    def score(self) -> float:
        return float(self.inspected.score) if self.inspected else np.nan

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The part of the picture that `inspected` covers."""
        return self.looked_at.box_in(*self.size) if self.looked_at else (0, 0, *self.size)

    def cells(self) -> dict[str, Any]:
        """Its part of a row of scores."""
        x, y = worst_spot(self.inspected, self.box) if self.inspected else (None, None)
        row: dict[str, Any] = {"score": self.score, "probability": self.probability, "outlier": int(self.is_flagged)}
        row |= {"reason": self.reason, "x": x, "y": y}
        row |= {"verdict": self.verdict.value, "model": self.model, "threshold": self.threshold}
        row |= {"regions": len(self.regions), "area": sum(region.area for region in self.regions)}
        worst = self.regions[0]._asdict() if self.regions else {}
        return row | {side: worst.get(side) for side in ("left", "top", "right", "bottom")}

    def row(self, path: str, filed: str, split: str, content: str) -> dict[str, Any]:
        """A whole row of scores, for a picture that is `filed` under a category."""
        category = self.product or filed
        finding = self.verdict.value if self.inspected else UNREADABLE
        row = {"path": path, "category": category, "split": split, "content": content, "duplicate_of": ""}
        row |= {"suggested_category": "" if category == filed else category}
        row |= {"findings": finding if self.is_flagged else "", "action": "remove" if self.is_flagged else "keep"}
        return row | self.cells()

    def region_list(self) -> list[dict[str, float]]:
        return [region._asdict() for region in self.regions]

    def heatmap(self) -> np.ndarray:
        """uint8, of the picture's shape. It reaches 128 exactly if the picture is flagged."""
        if self.inspected is None:
            return np.full(self.size[::-1], 255, np.uint8)
        return grey_levels(self.inspected, self.size, self.threshold, self.looked_at).astype(np.uint8)


@dataclass(frozen=True)
class DefectJudge:
    model: str  # the run's name
    backbones: Sequence[Backbone]  # one for each member
    products: Mapping[str, ServedProduct]
    region: Region | None = None
    min_area: int = 0
    least_side = None
    judges_every_page = True

    @property
    def decoding(self) -> Decoding:
        return self.backbones[0].decoding

    def judge(self, pictures: Sequence[Image.Image], filed: Sequence[str], device: str) -> list[DefectVerdict]:
        embedded = self.embed(pictures, device)
        sizes = [picture.size for picture in pictures]
        return list(map(self.verdict, embedded, sizes, filed))

    def embed(self, pictures: Sequence[Image.Image], device: str) -> list[list[Patches]]:
        return embed_views(self.backbones, [looked_at(picture, self.region) for picture in pictures], device)

    def worst(self, pages: Sequence[DefectVerdict]) -> DefectVerdict:
        number = max(range(len(pages)), key=lambda page: (pages[page].probability, pages[page].score))
        worst = pages[number]
        return replace(worst, reason=f"{worst.reason}, on page {number + 1}") if worst.reason else worst

    def unreadable(self, problem: str, filed: str) -> DefectVerdict:
        return self.unusable(f"{UNREADABLE}: {problem}", filed)

    def unusable(self, reason: str, filed: str) -> DefectVerdict:
        product = self.products.get(filed) or next(iter(self.products.values()))
        return DefectVerdict(Verdict.UNUSABLE, filed, 1.0, reason, self.model, product.threshold)

    def verdict(self, views: Sequence[Patches], size: Size, filed: str) -> DefectVerdict:
        """As the product that it is filed under or, if that is unknown, as the one that it is most like."""
        name = filed if filed in self.products else list(self.products)[self.nearest_product(views[0])]
        product = self.products[name]
        inspected = product.detector.inspect(views)
        finest = replace(views[0], tokens=np.empty(0))
        seen = DefectVerdict(
            Verdict.GOOD, name, 0, "", self.model, product.threshold, inspected, (), size, self.region, finest
        )
        if not np.isfinite(inspected.score):
            return self.unreadable("its score is no number", name)
        if inspected.cause:
            return replace(
                seen, verdict=Verdict.UNUSABLE, probability=1.0, reason=UNUSABLE_BECAUSE[Cause(inspected.cause)]
            )
        if inspected.score >= product.threshold:
            seen = self._with_regions(seen, inspected, product)
        return replace(seen, probability=float(product.calibration.probability(np.array(seen.score))))

    def nearest_product(self, finest: Patches) -> np.integer:
        centres = np.array([product.centre for product in self.products.values()], np.float32)
        return squared_norms(finest.mean_token() - centres).argmin()

    def _with_regions(self, seen: DefectVerdict, inspected: Inspected, product: ServedProduct) -> DefectVerdict:
        outlines = outlines_of(inspected, seen.box)
        threshold = min(product.threshold, outlines.regions[0].score)  # which is the score, but for rounding
        if regions := counted(outlines.regions, outlines.level, threshold, self.min_area):
            return replace(seen, verdict=Verdict.DEFECT, reason=DEFECT, regions=regions)
        score = np.float64(min(product.threshold, product.calibration.z_at(0.5)) - CLEARED)
        return replace(seen, reason=TOO_SMALL, inspected=replace(inspected, score=score))
