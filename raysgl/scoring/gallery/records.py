"""What a gallery is made of. The first two are kept in a run's journal."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage
from scipy.special import expit

from raysgl.scoring.defects import DefectVerdict

_BELOW_HALF = [float(f"{probability:.2g}") for probability in expit(np.arange(-10, 0, 0.25))]
# The stops of the slider. Each has few digits, so that a user can type it.
THRESHOLDS = [*_BELOW_HALF, 0.5, *(round(1 - probability, 6) for probability in reversed(_BELOW_HALF))]
HEAT_STEPS = 8  # in a byte, for each unit of the score
LONGEST_MAP = 96


@dataclass(frozen=True)
class Heat:
    """A small map. `drops` has a byte for each patch, in base64: how far it lies below the hottest."""

    rows: int
    columns: int
    drops: str
    box: Sequence[float] = (0, 0, 1, 1)  # that it covers, in shares of the picture

    @classmethod
    def of(cls, verdict: DefectVerdict) -> "Heat":
        """A large map is first brought down, with each block's hottest patch."""
        assert verdict.inspected is not None
        heat = verdict.inspected.heat
        block = -(-max(heat.shape) // LONGEST_MAP)
        heat = (
            ndimage.maximum_filter(heat, block)[block // 2 :: block, block // 2 :: block]
            if min(heat.shape) > block > 1
            else heat
        )
        drops = (HEAT_STEPS * (heat.max() - heat)).round().clip(0, 255).astype(np.uint8)
        box = np.divide(verdict.box, verdict.size * 2).round(4).tolist()
        return cls(heat.shape[0], heat.shape[1], base64.b64encode(drops.tobytes()).decode(), box)


@dataclass(frozen=True)
class Tally:
    """Some pictures of one sort, and how many of them each of the thresholds flags."""

    category: str
    kind: str  # of defect or outlier; "" for good pictures, and for those that are not labelled
    pictures: int
    flagged: list[int]

    @classmethod
    def of(
        cls, category: str, kind: str, probabilities: np.ndarray, thresholds: Sequence[float] = THRESHOLDS
    ) -> "Tally":
        passed = np.searchsorted(np.sort(probabilities), thresholds)
        return cls(category, kind, len(probabilities), (len(probabilities) - passed).tolist())


@dataclass(frozen=True)
class Card:
    path: str
    location: str | None
    caption: str
    probability: float
    is_bad: bool = False  # by its label
    heat: Heat | None = None
    masks: Sequence[str] = ()  # their locations
    unusable: str = ""  # why


@dataclass(frozen=True)
class Sample:
    """A training picture to draw --region on."""

    location: str
    size: tuple[int, int]
    box: Sequence[float] | None  # the run's own region, in shares


@dataclass(frozen=True)
class Gallery:
    """`bad_ones` is what a labelled gallery calls its bad pictures. Without labels, it is ""."""

    bad_ones: str
    tallies: list[Tally]
    cards: list[Card]
    threshold: float = 0.5
    thresholds: Sequence[float] = field(default_factory=lambda: THRESHOLDS)
    flags: str = ""  # that `score` needs to give what is shown, besides --threshold
    sample: Sample | None = None


def select_examples(probabilities: np.ndarray, is_bad: np.ndarray, count: int) -> np.ndarray:
    """The numbers of the pictures to show: the `count` likeliest misses, as many false alarms, and a few finds."""
    order = np.argsort(probabilities, kind="stable")
    bad, good = order[is_bad[order]], order[~is_bad[order]]
    clear = bad[count:][::-1]
    return np.concatenate([bad[:count], good[::-1][:count], clear[:: len(clear) * 4 // count + 1]])
