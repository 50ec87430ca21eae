"""Synthetic flaws on a good picture: scratches, stains, pieces from elsewhere, and dents."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

SMALLEST, LARGEST = 0.012, 0.07  # a flaw's radius, as a share of the picture's side
ANYWHERE = 0.15  # of the flaws. The others go where the picture has detail, which is where the part is


def with_flaws(image: Image.Image, count: int, rng: np.random.Generator) -> tuple[Image.Image, np.ndarray]:
    """The picture with flaws of random kinds, and a mask of the pixels that have visibly changed."""
    original = pixels = np.asarray(image, np.float32)
    side = (image.width * image.height) ** 0.5
    for centre in _places(image, count, rng):
        radius = max(2.0, side * np.exp(rng.uniform(np.log(SMALLEST), np.log(LARGEST))))
        kind = KINDS[rng.integers(len(KINDS))]
        cover = (_line if kind is _scratched else _blob)(image.size, centre, radius, rng)
        pixels = pixels + cover[..., None] * (kind(pixels, radius, rng) - pixels)
    flawed = pixels.round().clip(0, 255)
    return Image.fromarray(flawed.astype(np.uint8)), np.abs(flawed - original).max(axis=2) > 8


def with_flaws_in_blocks(
    image: Image.Image, along: int, count: int, rng: np.random.Generator
) -> tuple[Image.Image, np.ndarray]:
    """Each of `along`² blocks gets flaws, whose sizes are relative to the block."""
    flawed, mask = image.copy(), np.zeros(image.size[::-1], bool)
    across, down = (
        pairwise(np.linspace(0, length, min(along, length) + 1).astype(int).tolist()) for length in image.size
    )
    for (left, right), (top, bottom) in product(across, down):
        block, mask[top:bottom, left:right] = with_flaws(image.crop((left, top, right, bottom)), count, rng)
        flawed.paste(block, (left, top))
    return flawed, mask


def _places(image: Image.Image, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each is x and y."""
    small = np.asarray(image.convert("L").resize((64, 64), Image.Resampling.BOX), np.float32)
    detail = ndimage.uniform_filter(ndimage.gaussian_gradient_magnitude(small, 0.7), 5) + 1e-3
    chances = (1 - ANYWHERE) * detail / detail.sum() + ANYWHERE / detail.size
    rows, columns = np.divmod(rng.choice(detail.size, count, p=chances.ravel() / chances.sum()), 64)
    return (np.column_stack([columns, rows]) + rng.random((count, 2))) / 64 * image.size


def _line(size: tuple[int, int], centre: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.3, 8))
    points = np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0) * radius / 2
    cover = Image.new("L", size)
    width = int(rng.integers(1, max(2, round(radius / 5)) + 1))
    ImageDraw.Draw(cover).line((points - points.mean(axis=0) + centre).ravel().tolist(), 255, width)
    return np.asarray(cover.filter(ImageFilter.GaussianBlur(0.6)), np.float32) / 255


def _blob(size: tuple[int, int], centre: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False) + rng.uniform(0, np.pi)
    radii = radius * rng.uniform(0.6, 1.2, 12) * (1 + rng.uniform(0, 0.5) * np.cos(2 * (angles - angles[0])))
    cover = Image.new("L", size)
    outline = centre + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    ImageDraw.Draw(cover).polygon(outline.ravel().tolist(), 255)
    return np.asarray(cover.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1 + radius / 6))), np.float32) / 255


def _scratched(pixels: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    return pixels + rng.uniform(0.3, 0.8) * (rng.choice([0, 255]) - pixels)


def _stained(pixels: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """A grey picture gets a grey stain."""
    is_grey = np.ptp(pixels[::8, ::8], axis=2).max() < 4
    colour = rng.choice([0, 255]) if is_grey or rng.random() < 0.5 else rng.uniform(0, 255, 3)
    grain = rng.normal(0, rng.uniform(0, 15), (*pixels.shape[:2], 1))
    return pixels + rng.uniform(0.2, 0.7) * (colour - pixels) + grain


def _pasted(pixels: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """What lies a little way off, which at an outline is a chip or a burr."""
    angle, distance = rng.uniform(0, 2 * np.pi), radius * rng.uniform(1, 3)
    return np.roll(pixels, (round(distance * np.sin(angle)), round(distance * np.cos(angle))), axis=(0, 1))


def _dented(pixels: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    height, width = pixels.shape[:2]
    knots = (round(width / radius) + 1, round(height / radius) + 1)
    fields = [Image.fromarray(rng.normal(0, radius / 3, knots[::-1]).astype(np.float32)) for _ in range(2)]
    down, across = (np.asarray(field.resize((width, height), Image.Resampling.BICUBIC)) for field in fields)
    rows = (np.arange(height)[:, None] + down).round().clip(0, height - 1).astype(int)
    columns = (np.arange(width) + across).round().clip(0, width - 1).astype(int)
    return pixels[rows, columns]


KINDS: list[Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = [_scratched, _stained, _pasted, _dented]
