"""Fitting a picture to a network's input. It is scaled to `size` over `crop`, and the central `size` is kept."""

import numpy as np
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.features.preprocessing import PAD, SQUASH
from raysgl.features.resizing import Size, Span, resized


def square_for(backbone: Backbone, image: Image.Image) -> np.ndarray:
    """What the backbone sees of a picture."""
    across, down = spans_of(backbone, image.size)
    inner = resized(image, across, down, backbone.filter)
    if inner.size == backbone.size:
        return np.asarray(inner)
    canvas = Image.new("RGB", backbone.size, backbone.ground)
    canvas.paste(inner, corner_of(backbone, across, down))
    return np.asarray(canvas)


def spans_of(backbone: Backbone, size: Size) -> tuple[Span, Span]:
    """Across and down. Only the part that is kept is resized, so a panorama is cheap."""
    width, height = size
    across, down = (round(length / (backbone.crop or 1)) for length in backbone.size)
    if backbone.crop is None or backbone.fit == SQUASH:
        scaled = across, down
    elif backbone.fit == PAD:  # it keeps its shape, and what is too short is filled up
        shrink = max(width / across, height / down)
        return Span(0, width, max(1, round(width / shrink))), Span(0, height, max(1, round(height / shrink)))
    elif across * height >= down * width:  # it keeps its shape, and what is too long is cut
        scaled = across, across * height // width
    else:
        scaled = down * width // height, down
    return _central_span(width, scaled[0], backbone.size[0]), _central_span(height, scaled[1], backbone.size[1])


def corner_of(backbone: Backbone, across: Span, down: Span) -> tuple[int, int]:
    """Where a padded picture starts."""
    return (backbone.size[0] - across.pixels) // 2, (backbone.size[1] - down.pixels) // 2


def _central_span(length: int, scaled: int, kept: int) -> Span:
    start = round((scaled - kept) / 2)
    return Span(start * length / scaled, (start + kept) * length / scaled, kept)
