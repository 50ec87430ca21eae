"""From a picture's patches' heat to a map that lies on its pixels, on one scale for all pictures."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.special import expit

from raysgl.detectors.defects import Inspected
from raysgl.detectors.grids import stretched

SOFTNESS = 3.0  # of the score. A good part lies some 6 below the threshold, which is dark


def heat_at(inspected: Inspected, shape: Sequence[int]) -> np.ndarray:
    """At this height and width. Its peak is the picture's score, so a map is hot exactly if its picture is flagged."""
    heat = stretched(inspected.heat.astype(np.float32), shape)
    return heat - heat.max() + inspected.score.astype(np.float32)


def grey_levels(inspected: Inspected, shape: Sequence[int], threshold: float) -> np.ndarray:
    """From 0 to 255, with the threshold at 128."""
    excess = heat_at(Inspected(inspected.score - threshold, inspected.heat), shape)
    brightest = np.where(inspected.score >= threshold, np.float32(255), np.float32(127))
    return np.minimum(256 * expit(excess / SOFTNESS), brightest)


def worst_spot(inspected: Inspected, size: tuple[int, int]) -> tuple[int, int]:
    """x and y: the middle of the hottest patch."""
    rows, columns = inspected.heat.shape
    row, column = np.unravel_index(inspected.heat.argmax(), (rows, columns))
    return int((column + 0.5) * size[0] / columns), int((row + 0.5) * size[1] / rows)


def as_png(levels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(levels).save(file, "PNG", compress_level=3)
    return file.getvalue()
