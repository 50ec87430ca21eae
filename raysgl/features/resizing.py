"""Resizing for a network: across and then down, with every Pillow.

Pillow rounds after each pass, and from version 13 on it chooses their order by the picture's shape. That would change
what a stored model sees, and set it apart from its ONNX file, which does the same arithmetic as this module.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

Size = tuple[int, int]  # width and height
REDUCING_GAP = 3  # a picture is first averaged in whole cells, while it stays this many times too large
SUPPORT: dict[int, float] = {  # how far a filter reaches, in pixels of the coarser picture
    Image.Resampling.BOX: 0.5,
    Image.Resampling.BILINEAR: 1.0,
    Image.Resampling.HAMMING: 1.0,
    Image.Resampling.BICUBIC: 2.0,
    Image.Resampling.LANCZOS: 3.0,
}


class Span(NamedTuple):
    """Along one axis: the part of the picture from `start` to `stop` becomes `pixels` long."""

    start: float
    stop: float
    pixels: int

    @property
    def scale(self) -> float:
        return (self.stop - self.start) / self.pixels

    def widened(self, reach: float, length: int) -> tuple[int, int]:
        return max(0, int(self.start - reach)), min(length, math.ceil(self.stop + reach))


def whole(image: Image.Image, size: Size) -> tuple[Span, Span]:
    return Span(0, image.width, size[0]), Span(0, image.height, size[1])


def resampled(image: Image.Image, across: Span, down: Span, filter: int) -> Image.Image:
    """Only the rows that the second pass reads go through the first, so a tall strip is cheap."""
    first, last = down.widened(max(SUPPORT.values()) * max(down.scale, 1), image.height)
    rows = image.resize((across.pixels, last - first), filter, (across.start, first, across.stop, last))
    top, bottom = (float(np.float32(end)) - first for end in (down.start, down.stop))  # Pillow's box is float32
    return rows.resize((across.pixels, down.pixels), filter, (0, top, across.pixels, bottom))


def resized(image: Image.Image, across: Span, down: Span, filter: int) -> Image.Image:
    """As `resampled`, but quick for a far larger picture."""
    cell_width, cell_height = (max(1, int(span.scale / REDUCING_GAP)) for span in (across, down))
    if filter in SUPPORT and max(cell_width, cell_height) > 1:
        left, right = across.widened((SUPPORT[filter] - 0.5) * across.scale, image.width)
        top, bottom = down.widened((SUPPORT[filter] - 0.5) * down.scale, image.height)
        image = image.reduce((cell_width, cell_height), (left, top, right, bottom))
        across = Span((across.start - left) / cell_width, (across.stop - left) / cell_width, across.pixels)
        down = Span((down.start - top) / cell_height, (down.stop - top) / cell_height, down.pixels)
    return resampled(image, across, down, filter)
