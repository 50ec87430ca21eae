"""From a picture's patches' heat to a map that lies on its pixels, on one scale for all pictures."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import expit

from raysgl.detectors.defects import Inspected
from raysgl.detectors.grids import stretched
from raysgl.features.region import Region

SOFTNESS = 3.0  # of the score. A good part lies some 6 below the threshold, which is dark


def heat_at(inspected: Inspected, shape: Sequence[Any] | np.ndarray) -> np.ndarray:
    """At this height and width. Its peak is the picture's score, so a map is hot exactly if its picture is flagged."""
    heat = stretched(inspected.heat.astype(np.float32), list(shape))
    return heat - heat.max() + inspected.score.astype(np.float32)


def grey_levels(inspected: Inspected, size: Sequence[Any], threshold: float, region: Region | None) -> np.ndarray:
    """From 0 to 255, with the threshold at 128, for this width and height. An unusable picture is all white."""
    width, height = size
    left, top, right, bottom = region.box_in(width, height) if region else (0, 0, width, height)
    excess = heat_at(replace(inspected, score=inspected.score - threshold), (bottom - top, right - left))
    brightest = np.where(inspected.score >= threshold, np.float32(255), np.float32(127))
    levels = np.minimum(256 * expit(excess / SOFTNESS), brightest)
    levels = region.pasted(levels, width, height, 0) if region else levels
    return np.where(inspected.cause > 0, np.float32(255), levels)


def worst_spot(inspected: Inspected, box: tuple[int, int, int, int]) -> tuple[int, int]:
    """x and y: the middle of the hottest patch of a map that covers this box."""
    (rows, columns), (left, top, right, bottom) = inspected.heat.shape, box
    row, column = np.unravel_index(inspected.heat.argmax(), (rows, columns))
    return left + int((column + 0.5) * (right - left) / columns), top + int((row + 0.5) * (bottom - top) / rows)


def as_png(levels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(levels).save(file, "PNG", compress_level=3)  # by which `runs.ownership` knows a map
    return file.getvalue()
