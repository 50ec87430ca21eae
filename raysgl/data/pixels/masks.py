"""Reading a mask: which of a picture's pixels are marked."""

import io
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from typing import Any

import numpy as np
from PIL import Image

from raysgl.data.pixels import images

MOST_LEVELS = 16  # of a mask that numbers its kinds of flaw
NEAR, EXTREME_SHARE = 12, 0.9  # a blurred or compressed one is this near to black or white, nearly everywhere


class Look(Enum):
    PHOTOGRAPH = auto()  # or a file that cannot be read
    EMPTY_MASK = auto()
    MASK = auto()


def looks_of(locations: Iterable[str]) -> list[Look]:
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(look_of, locations))


def look_of(location: str) -> Look:
    try:
        image = Image.open(io.BytesIO(images.read_file(location)), formats=images.FORMATS)
        if image.mode.startswith(("I", "F")):
            has_few_levels: Any = len(np.unique(np.asarray(image))) <= MOST_LEVELS
        else:
            counts = np.array(image.convert("L").histogram())
            is_extreme = counts[:NEAR].sum() + counts[-NEAR:].sum() >= EXTREME_SHARE * counts.sum()
            has_few_levels = np.count_nonzero(counts) <= MOST_LEVELS or (
                is_extreme and counts[[0, -1]].sum() > counts.sum() / 2
            )
        if not has_few_levels:
            return Look.PHOTOGRAPH
        return Look.MASK if read_mask(location).any() else Look.EMPTY_MASK
    except Exception:  # each decoder raises its own kinds
        return Look.PHOTOGRAPH


def read_mask(location: str, *, is_region: bool = False) -> np.ndarray:
    """Whatever is neither black nor transparent. In a region, and in a JPEG file, what is nearer white than black."""
    file = Image.open(io.BytesIO(images.read_file(location)), formats=images.FORMATS)
    is_soft, image = is_region or file.format == "JPEG", images.upright(file)
    if "A" in image.getbands():
        colours = np.asarray(image.convert("RGBA"))
        levels, opacity = colours[..., :3].max(axis=2), colours[..., 3]
        is_in_opacity = opacity.min() < opacity.max() and not levels.any()
        levels = opacity if is_in_opacity else np.minimum(levels, opacity)
    else:
        is_one_band = len(image.getbands()) == 1 and not (is_region and image.mode == "P")
        levels = np.asarray(image) if is_one_band else np.asarray(image.convert("RGB")).max(axis=2)
    return levels > (levels.max() / 2 if is_soft else 0)
