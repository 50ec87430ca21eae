"""What is measured of a picture while it is decoded anyway: enough to propose copies, and to tell a poor picture."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from PIL import Image

from raysgl.data.pixels import images

SKETCH_SIDE = 32
_SKETCH = slice(images.SIGNATURE_SIZE, images.SIGNATURE_SIZE + SKETCH_SIDE**2)
SIZE = _SKETCH.stop + 4  # bytes: the signature, the sketch, and those of `Quality`
_STUDIED_SIDE = 192
_BORDER_TOLERANCE = 14  # of 255
_SAVING_LEVELS = 3
_SHARPNESS_STEPS = 40  # in a byte, for each doubling


@dataclass(frozen=True)
class Quality:
    """A value for each picture."""

    SIZE: ClassVar[int] = 4  # bytes, at the end of the measures

    brightest: np.ndarray  # the level that 1% of the pixels pass, in their strongest colour
    darkest: np.ndarray  # and that 2% stay under, in their weakest
    burnt: np.ndarray  # the share of the pixels that are white
    sharpness: np.ndarray  # log₂ of its finest detail over its coarser detail, where that is highest

    @classmethod
    def of(cls, measures: np.ndarray) -> "Quality":
        brightest, darkest, burnt, sharpness = measures[:, -cls.SIZE :].astype(np.float32).T
        return cls(brightest, darkest, burnt / 255, (sharpness - 255) / _SHARPNESS_STEPS)


def sketches(measures: np.ndarray) -> np.ndarray:
    """Small grey squares of the pictures, without their borders."""
    return measures[:, _SKETCH].reshape(-1, SKETCH_SIDE, SKETCH_SIDE)


def look_the_same(one: np.ndarray, measures: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether each of `rows` differs from `one` by no more than saving a picture again would change."""
    colour = slice(images.SIGNATURE_SIDE**2, images.SIGNATURE_SIZE)
    same = np.abs(measures[rows, colour].astype(int) - one[colour]).max(axis=1, initial=0) <= _SAVING_LEVELS
    differences = np.abs(measures[rows[same]].astype(int) - one)
    sketch, sharpness = differences[:, _SKETCH], differences[:, -1]
    is_close = (sketch.mean(axis=1) <= _SAVING_LEVELS / 2) & (sketch.max(axis=1, initial=0) <= 4 * _SAVING_LEVELS)
    same[same] = is_close & (sharpness <= _SHARPNESS_STEPS / 2)
    return same


def measure(picture: Image.Image) -> np.ndarray:
    grey = picture.convert("L")
    shrink = min(1, _STUDIED_SIDE / (grey.width * grey.height) ** 0.5)
    size = max(1, round(shrink * grey.width)), max(1, round(shrink * grey.height))
    grey = grey.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
    inner = grey.crop(within_border(np.asarray(grey)))
    sketch = inner.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BICUBIC)
    quality = [*_exposure(picture.reduce(round(1 / shrink))), 255 + _SHARPNESS_STEPS * _sharpness(inner)]
    parts = [images.signature(picture), np.asarray(sketch).ravel(), np.clip(quality, 0, 255).round()]
    return np.concatenate(parts).astype(np.uint8)


def _exposure(picture: Image.Image) -> list[float]:
    """The first three values of `Quality`. A plain border says nothing of the picture, and deep blue is not dark."""
    within = picture.crop(within_border(np.asarray(picture.convert("L")), least=1 / 16))
    red, green, blue = map(np.asarray, within.split())
    strongest, weakest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    return [_level_at(strongest, 0.99), _level_at(weakest, 0.02), 255 * np.mean(weakest >= 250)]


def _level_at(levels: np.ndarray, share: float) -> int:
    """A quantile by counting, which takes a fifth of the time of sorting."""
    return int(np.searchsorted(np.cumsum(Image.fromarray(levels).histogram()), share * levels.size))


def within_border(grey: np.ndarray, least: float = 1 / 5) -> tuple[int, int, int, int]:
    """The box that is left without bars of one colour: left, top, right and bottom. It has `least` of each side."""
    top, bottom = _between_bars(grey, least)
    left, right = _between_bars(grey[top:bottom].T, least)
    return left, top, right, bottom


def _between_bars(grey: np.ndarray, least: float) -> tuple[int, int]:
    lowest, highest = grey.min(axis=1).astype(int), grey.max(axis=1).astype(int)

    def bar(lines: slice) -> int:
        low, high = np.minimum.accumulate(lowest[lines]), np.maximum.accumulate(highest[lines])
        return int(np.argmax(high - low > _BORDER_TOLERANCE))

    start, stop = bar(slice(None)), len(grey) - bar(slice(None, None, -1))
    return (start, stop) if stop - start >= least * len(grey) else (0, len(grey))


def _sharpness(grey: Image.Image) -> float:
    """A portrait before a soft background is sharp, so the best of nine parts counts."""
    if min(grey.size) < 12:
        return 0.0
    levels = np.asarray(grey)
    blurred = (cv2.GaussianBlur(levels, (0, 0), radius, borderType=cv2.BORDER_REPLICATE) for radius in (1, 3))
    sharp, soft, softer = (one.astype(np.float32) for one in (levels, *blurred))
    fine, coarse = (_part_means(difference[1:-1, 1:-1] ** 2) for difference in (sharp - soft, soft - softer))
    fine = np.maximum(fine - 0.15, 1e-3)  # rounding to whole levels adds this much
    return float(np.log2(fine / (coarse + 0.1 * coarse.mean() + 1)).max() / 2) - 1


def _part_means(values: np.ndarray) -> np.ndarray:
    height, width = values.shape[0] // 3, values.shape[1] // 3
    return values[: 3 * height, : 3 * width].reshape(3, height, 3, width).mean(axis=(1, 3))
