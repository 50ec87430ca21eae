"""Running a product's other pictures past its detectors, through the Inspector that will serve them."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from raysgl.data.pixels.decoding import Decoding
from raysgl.data.pixels.images import UnreadableError
from raysgl.errors import RaysglError, describe
from raysgl.scoring.defects import DefectJudge, DefectVerdict
from raysgl.scoring.gallery.records import Heat
from raysgl.scoring.heatmaps import heat_at
from raysgl.scoring.inspector import Inspector
from raysgl.scoring.regions import outlines_of
from raysgl.searching.defects import pixels
from raysgl.searching.defects.products import Picture

UNUSABLE_SCORE = 1000.0  # above any threshold


class Scored(NamedTuple):
    """All that a picture's verdict needs, whatever the threshold and the least area."""

    score: float
    cause: int
    peaks: Sequence[Sequence[float]]  # each region's score and area

    def counted(self, min_area: int) -> float:
        """The score that is held against the threshold."""
        if self.cause:
            return UNUSABLE_SCORE
        if not min_area:
            return self.score
        return max((score for score, area in self.peaks if area >= min_area), default=-UNUSABLE_SCORE)


@dataclass(frozen=True)
class Inspections:
    """Of some pictures, by method."""

    scored: dict[str, list[Scored]] = field(default_factory=partial(defaultdict, list))
    heats: dict[str, list[Heat]] = field(default_factory=partial(defaultdict, list))
    histograms: dict[str, np.ndarray] = field(default_factory=dict)
    bad_masks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SideBySide:
    """Several methods on the same tokens. A picture's verdicts are by method."""

    judges: Mapping[str, DefectJudge]  # alike, but for their detectors
    least_side = None
    judges_every_page = True

    @property
    def decoding(self) -> Decoding:
        return next(iter(self.judges.values())).decoding

    def judge(
        self, pictures: Sequence[Image.Image], filed: Sequence[str], device: str
    ) -> list[dict[str, DefectVerdict]]:
        embedded = next(iter(self.judges.values())).embed(pictures, device)
        return [
            {method: judge.verdict(views, picture.size, name) for method, judge in self.judges.items()}
            for views, picture, name in zip(embedded, pictures, filed, strict=True)
        ]

    def worst(self, pages: Sequence[dict[str, DefectVerdict]]) -> dict[str, DefectVerdict]:
        return {method: judge.worst([page[method] for page in pages]) for method, judge in self.judges.items()}

    def unreadable(self, problem: str, filed: str) -> dict[str, DefectVerdict]:
        raise RaysglError(f"A picture of {filed} cannot be judged: {problem}.")


def inspect_pictures(
    judges: SideBySide, product: str, pictures: Sequence[Picture], *, device: str = "cpu"
) -> Inspections:
    """A worker's task. A good picture's mask is empty, and a defect without one counts for no pixel."""
    found = Inspections()
    judged = Inspector(judges, device).inspect([picture.location for picture in pictures], [product] * len(pictures))
    for picture, by_method in zip(pictures, judged, strict=True):
        size, mask = pixels.compared_size(next(iter(by_method.values())).size), None
        try:
            mask = pixels.read_mask(picture.masks, size) if picture.masks or not picture.defect else None
        except (OSError, ValueError, UnreadableError) as error:
            found.bad_masks.append(f"{picture.path} ({describe(error)})")
        for method, verdict in by_method.items():
            found.scored[method].append(_scored(verdict))
            found.heats[method].append(Heat.of(verdict))
            if mask is not None:
                found.histograms[method] = found.histograms.get(method, 0) + pixels.histograms(
                    _heat(verdict, size), mask
                )
    return found


def time_judge(judge: DefectJudge, location: str, *, device: str = "cpu") -> float:
    """A worker's task: the seconds from a file to its verdict. On a CPU, those of one core, whatever else runs."""
    inspector, clock = Inspector(judge, device), time.thread_time if device == "cpu" else time.perf_counter
    seconds: list[float] = []
    while len(seconds) < 3 and sum(seconds) < 5:
        start = clock()
        next(inspector.inspect([location], judge.products))
        seconds.append(clock() - start)
    return min(seconds)


def _scored(verdict: DefectVerdict) -> Scored:
    if verdict.inspected is None:
        raise RaysglError(f"A picture of {verdict.product} is {verdict.reason}.")
    peaks = [(round(region.score, 4), region.area) for region in outlines_of(verdict.inspected, verdict.box).regions]
    return Scored(verdict.score, int(verdict.inspected.cause), peaks)


def _heat(verdict: DefectVerdict, size: tuple[int, int]) -> np.ndarray:
    assert verdict.inspected is not None
    if verdict.looked_at is None:
        return heat_at(verdict.inspected, size[::-1])
    left, top, right, bottom = verdict.looked_at.box_in(*size)
    return verdict.looked_at.pasted(heat_at(verdict.inspected, (bottom - top, right - left)), *size, pixels.LOWEST)
