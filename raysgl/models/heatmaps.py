"""From a picture's patches' heat to a map that lies on its pixels, on one scale for all pictures."""

import io

import numpy as np
from PIL import Image
from scipy.special import expit

from raysgl.detectors.defects import Inspected

SOFTNESS = 3.0  # of the score. A good part lies some 6 below the threshold, which is dark


def heat_at(inspected: Inspected, size: tuple[int, int]) -> np.ndarray:
    """At this width and height. Its peak is the picture's score, so a map is hot exactly if its picture is flagged."""
    heat = np.array(Image.fromarray(inspected.heat.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    heat -= heat.max()
    return heat + np.float32(inspected.score)


def grey_levels(inspected: Inspected, size: tuple[int, int], threshold: float) -> np.ndarray:
    """uint8, with the threshold at 128."""
    excess = heat_at(Inspected(inspected.score - threshold, inspected.heat), size)
    levels = (256 * expit(excess / np.float32(SOFTNESS))).clip(0, 255).astype(np.uint8)
    return levels if inspected.score >= threshold else np.minimum(levels, 127)


def worst_spot(inspected: Inspected, size: tuple[int, int]) -> tuple[int, int]:
    """x and y: the middle of the hottest patch."""
    rows, columns = inspected.heat.shape
    row, column = np.unravel_index(inspected.heat.argmax(), (rows, columns))
    return int((column + 0.5) * size[0] / columns), int((row + 0.5) * size[1] / rows)


def as_png(levels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(levels).save(file, "PNG", compress_level=3)
    return file.getvalue()
