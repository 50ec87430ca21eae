"""What a portable file does otherwise. It takes pictures of one size, so resizing is a product with fixed matrices."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.data.dataset import join
from raysgl.data.pixels import images
from raysgl.errors import RaysglError
from raysgl.features import framing
from raysgl.features.resizing import Size, Span, resized
from raysgl.runs.folder import RunFolder

Resizer = Callable[[Image.Image, Span, Span, int], Image.Image]


def example_picture(size: Size | None) -> np.ndarray:
    """As `for_each_picture` gives it."""
    return np.zeros((*size[::-1], 3), np.float32) if size else np.zeros((64, 96, 3), np.uint8)


def commonest_size(run: RunFolder) -> Size:
    """For a run whose models do not say: of the few pictures of DATA that it names."""
    sizes: Counter[Size] = Counter()
    if origin := run.marker.origin and run.marker.origin.seen_from(run.location):
        for path in origin.sample_paths:
            with suppress(OSError, images.UnreadableError):
                sizes[images.decode(images.read_file(join(origin.root, path)), None).image.size] += 1
    if not sizes:
        raise RaysglError(f"The pictures of {run} are not where they were. Give their size, as in --size 1280x960.")
    return sizes.most_common(1)[0][0]


def resized_planes(planes: Any, across: Span, down: Span, filter: int, resize: Resizer) -> Any:
    """Of levels, channels first. As in Pillow, each pass is rounded to whole levels."""
    height, width = planes.shape[1:]
    planes = _levels(planes @ _weights(width, across, filter, resize))
    return _levels(_weights(height, down, filter, resize).T @ planes)


def framed_planes(planes: Any, backbone: Backbone) -> Any:
    """As `framing.square_for`."""
    across, down = framing.spans_of(backbone, planes.shape[:0:-1])
    inner = resized_planes(planes, across, down, backbone.filter, resized)
    (width, height), (left, top) = backbone.size, framing.corner_of(backbone, across, down)
    ground = np.array(backbone.ground, np.float32)[:, None, None]
    return np.eye(height, down.pixels, -top) @ (inner - ground) @ np.eye(across.pixels, width, left) + ground


def mean_colours(planes: Any, side: int) -> Any:
    """As Pillow's `reduce`, from 0 to 1, and channels last."""
    _, height, width = planes.shape
    means = planes.reshape(3, height // side, side, width // side, side).mean(axis=(2, 4))
    return (_levels(means) / 255).transpose(1, 2, 0)


def _weights(length: int, span: Span, filter: int, resize: Resizer) -> np.ndarray:
    """(old pixels, new pixels). Resizing an identity gives Pillow's own."""
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    return np.asarray(resize(identity, span, Span(0, length, length), filter))


def _levels(values: Any) -> Any:
    return np.floor(values + 0.5).clip(0, 255)
