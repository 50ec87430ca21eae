"""Small pictures for the pages."""

import io

from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding

SIDE = 256


def thumbnail(location: str, side: int, decoding: Decoding, quality: int = 92) -> bytes:
    """A JPEG of the picture as the backbone saw it. A file that cannot be read gives no bytes."""
    try:
        image = images.decode(images.read_file(location), side * 2 // 3, decoding).image
        image.thumbnail((side, side))
    except (images.UnreadableError, OSError, MemoryError):
        return b""
    image.info.clear()
    file = io.BytesIO()
    image.save(file, "JPEG", quality=72 if side <= SIDE < 4 * max(image.size) else quality)
    return file.getvalue()
