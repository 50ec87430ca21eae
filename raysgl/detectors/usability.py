"""Whether a picture can be judged at all: whether it shows this product as the training pictures did."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from raysgl.detectors.grids import smoothed
from raysgl.numerics import squared_distances, squared_norms


class Cause(IntEnum):
    """Why a picture is unusable. An ONNX file's `unusable` has these numbers. Of several, the lowest is given."""

    NONE = 0
    TOO_FEW_PIXELS = 1
    BLANK = 2
    TOO_DARK = 3
    TOO_BRIGHT = 4
    PART_OF_A_FRAME = 5
    OUT_OF_FOCUS = 6
    NOT_THE_PRODUCT = 7


class Measures(NamedTuple):
    """Of one picture. Levels are from 0 to 255."""

    side: Any  # of a square with its area, in the original's pixels
    wideness: Any  # its width over its height
    tallness: Any  # and the inverse
    contrast: Any  # the standard deviation of its levels, without the noise
    brightness: Any  # its mean level
    headroom: Any  # the same below white
    live_share: Any  # of its rows, or of its columns if that is less, which are not of one level throughout
    sharpness: Any  # its fine detail, over its brightness


# A picture is unusable below this share of the training pictures' least. `benchmarks/verdicts.py` checks them.
TOLERANCES = Measures(
    side=0.55, wideness=0.7, tallness=0.7, contrast=0.2, brightness=0.55, headroom=0.4, live_share=0.75, sharpness=0.57
)
CAUSES = Measures(
    side=Cause.TOO_FEW_PIXELS,
    wideness=Cause.PART_OF_A_FRAME,
    tallness=Cause.PART_OF_A_FRAME,
    contrast=Cause.BLANK,
    brightness=Cause.TOO_DARK,
    headroom=Cause.TOO_BRIGHT,
    live_share=Cause.PART_OF_A_FRAME,
    sharpness=Cause.OUT_OF_FOCUS,
)
SMALL_SIZE = 320  # seen smaller than this, a blur spans so few pixels that only the finest detail shows it
THUMBNAIL = 0.3  # a picture with less than this share of the training pictures' side is one
ONE_LEVEL = 2.0  # a standard deviation below this is noise
ODD_SHARE = 0.15  # of the training pictures may be unusable, and set no limit
FARTHEST = 12.0  # times the usual squared distance between a picture's mean token and the nearest other's
ALWAYS_NEAR = 0.02  # a squared distance between mean tokens that a flaw can cause
MOST_REFERENCES = 200


def measured(colours: np.ndarray, width: Any, height: Any, seen_side: int) -> np.ndarray:
    """`Measures` as an array. It can be traced.

    `colours` is the picture at half the size that the network sees, from 0 to 1.
    """
    levels = 255 * colours.mean(axis=2)
    grey = smoothed(levels, np.array([0.25, 0.5, 0.25]))
    detail = _detail(levels, step=1) if seen_side < SMALL_SIZE else _detail(grey, step=2)
    brightness = grey.mean()
    live_shares = [(_spread(grey, axis) > ONE_LEVEL / 2).astype(np.float32).mean() for axis in (0, 1)]
    measures = Measures(
        side=np.sqrt(width * height),
        wideness=width / height,
        tallness=height / width,
        contrast=_spread(grey, (0, 1)),
        brightness=brightness,
        headroom=255 - brightness,
        live_share=np.minimum(*live_shares),
        sharpness=detail / (brightness + 1),
    )
    return np.stack(measures).astype(np.float32)


def _spread(grey: np.ndarray, axis: Any) -> Any:
    deviations = grey - grey.mean(axis=axis, keepdims=True)
    return np.sqrt((deviations * deviations).mean(axis=axis))


def _detail(grey: np.ndarray, step: int) -> Any:
    """The size of its second differences. By their fourth power, the sharpest edges count, and noise hardly does."""
    down = grey[2 * step :] + grey[: -2 * step] - 2 * grey[step:-step]
    across = grey[:, 2 * step :] + grey[:, : -2 * step] - 2 * grey[:, step:-step]
    return np.sqrt(np.sqrt(sum((part * part * part * part).mean() for part in (down, across)) + 1e-6))


@dataclass
class Usual:
    """What the usable pictures of a product have in common."""

    least: np.ndarray  # of each of the `Measures`
    references: np.ndarray  # (pictures, features): their mean tokens
    farthest: float  # the squared distance from the nearest of those

    @classmethod
    def fit(cls, measures: np.ndarray, mean_tokens: np.ndarray, seen_side: int) -> "Usual":
        lowest = Measures(*measures.min(axis=0))
        least = Measures(*np.multiply(lowest, TOLERANCES))._replace(side=_least_side(lowest.side, seen_side))
        references = mean_tokens[:MOST_REFERENCES]
        distances = squared_distances(references, references) + np.diag(np.full(len(references), np.inf))
        farthest = max(FARTHEST * np.median(distances.min(axis=1)), ALWAYS_NEAR)
        return cls(np.array(least, np.float32), references, float(farthest))

    def cause(self, measures: np.ndarray, mean_token: np.ndarray) -> Any:
        """The number of a `Cause`. It can be traced."""
        is_far = squared_norms(mean_token - self.references).min() > self.farthest
        failed = np.concatenate([measures < self.least, is_far[None]])
        first = np.where(failed, np.array([*CAUSES, Cause.NOT_THE_PRODUCT], np.float32), len(Cause)).min()
        return np.where(first < len(Cause), first, 0).astype(np.int64)


def _least_side(trained_side: float, seen_side: int) -> float:
    """More pixels than the network sees are not needed. A thumbnail must have all of those."""
    return max(TOLERANCES.side * min(trained_side, seen_side), min(THUMBNAIL * trained_side, seen_side))


def causes_in_training(measures: np.ndarray) -> np.ndarray:
    """For each training picture, the number of a `Cause`, by the limits that most of the others would set."""
    least = np.quantile(measures, ODD_SHARE, axis=0) * TOLERANCES
    failed = (measures < least) & np.isin(Measures._fields, ["side", "wideness", "tallness"], invert=True)
    first = np.where(failed, CAUSES, len(Cause)).min(axis=1)
    return np.where(first < len(Cause), first, Cause.NONE)
