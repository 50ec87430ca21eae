"""A picture as its annotator saw it, and the parts of it that boxes name."""

from PIL import Image

from raysgl.data.annotations import Corners, Size
from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding

_TURNED_BACK = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}  # by EXIF orientation


def read_annotated(location: str, stated: Size | None, decoding: Decoding) -> Image.Image:
    """Upright, unless the size that its annotations state shows that they ignore its EXIF orientation."""
    data = images.read_file(location)
    image = images.decode(data, None, decoding).image
    if stated and image.size != tuple(stated) == image.size[::-1]:
        stored = images.open_image(data)
        if stored and (turn := _TURNED_BACK.get(images.orientation_of(stored))) is not None:
            return image.transpose(turn)
    return image


def widened(corners: Corners, margin: float, size: Size) -> Corners:
    """By this share of its sides all round, within the picture, and at least a pixel large."""
    left, top, right, bottom = corners
    across, down = margin * (right - left), margin * (bottom - top)
    left, top = min(max(left - across, 0), size[0] - 1), min(max(top - down, 0), size[1] - 1)
    return left, top, min(max(right + across, left + 1), size[0]), min(max(bottom + down, top + 1), size[1])


def surroundings(corners: Corners, size: Size) -> Corners:
    """A square of twice the box's size, as far as the picture allows. For a box that makes no sense, all of it."""
    left, top, right, bottom = corners
    if right <= left or bottom <= top:
        return 0, 0, *size
    side = max(2 * (right - left), 2 * (bottom - top), max(size) / 6)
    width, height = min(side, size[0]), min(side, size[1])
    left = min(max((left + right - width) / 2, 0), size[0] - width)
    top = min(max((top + bottom - height) / 2, 0), size[1] - height)
    return left, top, left + width, top + height
