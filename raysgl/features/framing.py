"""Fitting a picture to a network's input. It is scaled to `size` over `crop`, and the central `size` is kept."""

import numpy as np
from PIL import Image

Size = tuple[int, int]  # width and height
REDUCING_GAP = 3


def centre(image: Image.Image, size: Size, crop: float = 1.0, filter: int = Image.Resampling.BICUBIC) -> np.ndarray:
    """The picture keeps its shape, and what is too long is cut."""
    across, down = (round(length / crop) for length in size)
    if across * image.height >= down * image.width:
        return _central(image, (across, across * image.height // image.width), size, filter)
    return _central(image, (down * image.width // image.height, down), size, filter)


def squashed(image: Image.Image, size: Size, crop: float, filter: int) -> np.ndarray:
    return _central(image, (round(size[0] / crop), round(size[1] / crop)), size, filter)


def padded(image: Image.Image, size: Size, crop: float, filter: int, ground: tuple[int, ...]) -> np.ndarray:
    """The picture keeps its shape, and what is too short is filled up with the colour `ground`."""
    shrink = max(length / round(wanted / crop) for length, wanted in zip(image.size, size, strict=True))
    width, height = (max(1, round(length / shrink)) for length in image.size)
    canvas = Image.new("RGB", size, ground)
    corner = (size[0] - width) // 2, (size[1] - height) // 2
    canvas.paste(image.resize((width, height), filter, reducing_gap=REDUCING_GAP), corner)
    return np.asarray(canvas)


def _central(image: Image.Image, scaled: Size, size: Size, filter: int) -> np.ndarray:
    """Only the part that is kept is resized, so a panorama is cheap."""
    ends = []
    for length, resized, kept in zip(image.size, scaled, size, strict=True):
        start = round((resized - kept) / 2)
        ends.append((start * length / resized, (start + kept) * length / resized))
    (left, right), (top, bottom) = ends
    return np.asarray(image.resize(size, filter, (left, top, right, bottom), reducing_gap=REDUCING_GAP))
