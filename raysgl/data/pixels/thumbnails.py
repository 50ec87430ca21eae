"""Small pictures for the pages."""

import io

from PIL import Image

from raysgl.data.annotations import Corners, Size
from raysgl.data.pixels import images
from raysgl.data.pixels.annotated import read_annotated, widened
from raysgl.data.pixels.decoding import Decoding

SIDE = 256
MOST_ENLARGED = 2


def thumbnail(location: str, side: int, decoding: Decoding, quality: int = 92) -> bytes:
    """A JPEG of the picture as the backbone saw it. A file that cannot be read gives no bytes."""
    try:
        image = images.decode(images.read_file(location), side * 2 // 3, decoding).image
        image.thumbnail((side, side))
    except (images.UnreadableError, OSError, MemoryError):
        return b""
    return as_jpeg(image, side, quality)


def annotated_thumbnail(location: str, side: int, decoding: Decoding, size: Size, window: Corners | None) -> bytes:
    """Of a picture that has this `size` for its boxes, or of a `window` of it."""
    try:
        image = read_annotated(location, size, decoding)
    except (images.UnreadableError, OSError, MemoryError):
        return b""
    left, top, right, bottom = window = widened(window or (0, 0, *image.size), 0, image.size)
    scale = min(side / max(right - left, bottom - top), MOST_ENLARGED)
    shown = max(round(scale * (right - left)), 1), max(round(scale * (bottom - top)), 1)
    return as_jpeg(image.resize(shown, Image.Resampling.BICUBIC, window), side, 85)


def as_jpeg(image: Image.Image, side: int, quality: int) -> bytes:
    image.info.clear()
    file = io.BytesIO()
    image.save(file, "JPEG", quality=72 if side <= SIDE < 4 * max(image.size) else quality)
    return file.getvalue()
