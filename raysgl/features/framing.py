"""Fitting a picture to a network's input. It is scaled to `size` over `crop`, and the central `size` is kept."""

import numpy as np
from PIL import Image

from raysgl.features.resizing import Size, Span, resized, whole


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
    canvas.paste(resized(image, *whole(image, (width, height)), filter), corner)
    return np.asarray(canvas)


def _central(image: Image.Image, scaled: Size, size: Size, filter: int) -> np.ndarray:
    """Only the part that is kept is resized, so a panorama is cheap."""
    across, down = map(_central_span, image.size, scaled, size)
    return np.asarray(resized(image, across, down, filter))


def _central_span(length: int, scaled: int, kept: int) -> Span:
    start = round((scaled - kept) / 2)
    return Span(start * length / scaled, (start + kept) * length / scaled, kept)
