"""What is measured of a picture while it is decoded anyway: enough to propose copies, and to tell a poor picture."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from PIL import Image, ImageFilter

from raysgl.data import images

SKETCH_SIDE = 32
_SKETCH = slice(images.SIGNATURE_SIZE, images.SIGNATURE_SIZE + SKETCH_SIDE**2)
SIZE = _SKETCH.stop + 4  # bytes: the signature, the sketch, and those of `Quality`
_STUDIED_SIDE = 192
_BORDER_TOLERANCE = 14  # of 255
_SHARPNESS_STEPS = 40  # in a byte, for each doubling


@dataclass(frozen=True)
class Quality:
    """A value for each picture."""

    SIZE: ClassVar[int] = 4  # bytes, at the end of the measures

    brightest: np.ndarray  # the grey level that 1% of the pixels pass
    darkest: np.ndarray  # and that 2% stay under
    burnt: np.ndarray  # the share of the pixels that are white
    sharpness: np.ndarray  # log₂ of its finest detail over its coarser detail, where that is highest

    @classmethod
    def of(cls, measures: np.ndarray) -> "Quality":
        brightest, darkest, burnt, sharpness = measures[:, -cls.SIZE :].astype(np.float32).T
        return cls(brightest, darkest, burnt / 255, (sharpness - 255) / _SHARPNESS_STEPS)


def sketches(measures: np.ndarray) -> np.ndarray:
    """Small grey squares of the pictures, without their borders."""
    return measures[:, _SKETCH].reshape(-1, SKETCH_SIDE, SKETCH_SIDE)


def measure(picture: Image.Image) -> np.ndarray:
    grey = picture.convert("L")
    shrink = min(1, _STUDIED_SIDE / (grey.width * grey.height) ** 0.5)
    size = max(1, round(shrink * grey.width)), max(1, round(shrink * grey.height))
    grey = grey.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
    inner = grey.crop(within_border(np.asarray(grey)))
    sketch = inner.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BICUBIC)
    shares = np.cumsum(grey.histogram()) / (grey.width * grey.height)
    brightest, darkest = np.searchsorted(shares, [0.99, 0.02])
    quality = [brightest, darkest, 255 * (1 - shares[249]), 255 + _SHARPNESS_STEPS * _sharpness(inner)]
    parts = [images.signature(picture), np.asarray(sketch).ravel(), np.clip(quality, 0, 255).round()]
    return np.concatenate(parts).astype(np.uint8)


def within_border(grey: np.ndarray) -> tuple[int, int, int, int]:
    """The box that is left without bars of one colour: left, top, right and bottom."""
    top, bottom = _between_bars(grey)
    left, right = _between_bars(grey[top:bottom].T)
    return left, top, right, bottom


def _between_bars(grey: np.ndarray) -> tuple[int, int]:
    lowest, highest = grey.min(axis=1).astype(int), grey.max(axis=1).astype(int)

    def bar(lines: slice) -> int:
        low, high = np.minimum.accumulate(lowest[lines]), np.maximum.accumulate(highest[lines])
        return int(np.argmax(high - low > _BORDER_TOLERANCE))

    start, stop = bar(slice(None)), len(grey) - bar(slice(None, None, -1))
    return (start, stop) if stop - start >= len(grey) / 5 else (0, len(grey))


def _sharpness(grey: Image.Image) -> float:
    """A portrait before a soft background is sharp, so the best of nine parts counts."""
    if min(grey.size) < 12:
        return 0.0
    sharp, soft, softer = (
        np.asarray(grey.filter(ImageFilter.GaussianBlur(radius)), np.float32) for radius in (0, 1, 3)
    )
    fine, coarse = (_part_means(difference[1:-1, 1:-1] ** 2) for difference in (sharp - soft, soft - softer))
    fine = np.maximum(fine - 0.15, 1e-3)  # rounding to whole levels adds this much
    return float(np.log2(fine / (coarse + 0.1 * coarse.mean() + 1)).max() / 2) - 1


def _part_means(values: np.ndarray) -> np.ndarray:
    height, width = values.shape[0] // 3, values.shape[1] // 3
    return values[: 3 * height, : 3 * width].reshape(3, height, 3, width).mean(axis=(1, 3))
