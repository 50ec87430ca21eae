"""Comparing two aligned pictures region by region. A copy shows nothing that the other picture lacks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag

import cv2
import numpy as np
from PIL import Image

from raysgl.data.copies.alignment import SYMMETRIES, Overlay, edge_correlation, in_pixels, overlay, refine
from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.pixels.measures import within_border

SIDE = 512  # pictures are compared at up to this many pixels, as the root of their area
ALIGNED_AT = 128
ALIKE = 0.72  # the correlation of their edges at that size
LIGHT_CROP = 0.78  # of the area
SHIFT = 0.4  # pixels
LEVELS, CONTRAST = 9.0, 0.3  # a region may differ by this many grey levels, and this share of its own contrast
TONE, COLOUR = 3.0, 14.0  # the whole picture's mean, and a region's colour, may differ by this many levels
GRAIN, SHARED_GRAIN = 0.8, 0.15
PADDED = 0.93  # of the area
_FINEST = np.outer([1, -2, 1], [1, -2, 1]) / 6  # Immerkær's filter, which keeps white noise and little else


class Relation(IntFlag):
    NONE = 0
    ALIKE = 1
    SECOND_IN_FIRST = 2  # the second is a copy of the first
    FIRST_IN_SECOND = 4

    def reversed(self) -> "Relation":
        return Relation((self & 1) | (self & 2) << 1 | (self & 4) >> 1)


SAME = Relation.ALIKE | Relation.SECOND_IN_FIRST | Relation.FIRST_IN_SECOND


@dataclass(frozen=True)
class _Picture:
    colours: np.ndarray
    inner: np.ndarray  # the warp from the part within its border to the whole
    size: tuple[int, int]  # of its file
    is_whole: bool  # its file has no further frames or bands

    @property
    def filled(self) -> float:
        """The share of it that is within its border."""
        return float(abs(np.linalg.det(self.inner)))

    @property
    def detail(self) -> float:
        """The pixels within its border."""
        return self.filled * self.colours.shape[0] * self.colours.shape[1]


def compare_files(pairs: Sequence[tuple[str, str, np.ndarray]], decoding: Decoding) -> list[Relation]:
    """A worker's task. Each pair has two locations, and the warp between their sketches."""
    load = functools.lru_cache(8)(lambda location: _load(location, decoding))
    return [_relation(load(first), load(second), warp) for first, second, warp in pairs]


def show_the_same(first: str, second: str, decoding: Decoding) -> bool:
    """Whether no region of two files differs once aligned, whatever their noise: as in two frames of a part."""
    one, other = _load(first, decoding), _load(second, decoding)
    if one is None or other is None:
        return False
    coarse, fine = sorted((one.colours, other.colours), key=np.size)
    fine, coarse = _shrunk(fine, 1 / _zoom(np.eye(3), fine, coarse)).astype(np.float32), coarse.astype(np.float32)
    shrink = ALIGNED_AT / (coarse.shape[0] * coarse.shape[1]) ** 0.5
    small_fine, small_coarse = (_shrunk(np.ascontiguousarray(pixels[..., 0]), shrink) for pixels in (fine, coarse))
    warps = np.eye(3), refine(small_fine, small_coarse, np.eye(3), 12)
    return any(_regions_agree(overlay(fine, coarse.shape, warp), coarse) for warp in warps)


def _load(location: str, decoding: Decoding) -> _Picture | None:
    try:
        return _studied(images.decode(images.read_file(location), SIDE // 2, decoding))
    except (images.UnreadableError, OSError, MemoryError):
        return None


def _studied(seen: images.Decoded) -> _Picture:
    picture = seen.image
    size = picture.size
    if (shrink := SIDE / (picture.width * picture.height) ** 0.5) < 1:
        smaller = max(1, round(shrink * picture.width)), max(1, round(shrink * picture.height))
        picture = picture.resize(smaller, Image.Resampling.BICUBIC, reducing_gap=2)
    studied = _shrunk(np.asarray(picture.convert("L")), 192 / (picture.width * picture.height) ** 0.5)
    left, top, right, bottom = np.divide(within_border(studied), [*studied.shape[::-1]] * 2)
    inner = np.array([[right - left, 0, left], [0, bottom - top, top], [0, 0, 1]])
    return _Picture(np.asarray(picture.convert("YCbCr")), inner, size, seen.is_whole)


def _relation(first: _Picture | None, second: _Picture | None, warp: np.ndarray) -> Relation:
    if first is None or second is None:
        return Relation.NONE
    warp = first.inner @ warp @ np.linalg.inv(second.inner)
    if _zoom(warp, first.colours, second.colours) < 1:  # they are compared in the frame of the coarser one
        return _relation_in_frame(second, first, np.linalg.inv(warp)).reversed()
    return _relation_in_frame(first, second, warp)


def _relation_in_frame(first: _Picture, second: _Picture, warp: np.ndarray) -> Relation:
    fine = _shrunk(first.colours, 1 / _zoom(warp, first.colours, second.colours)).astype(np.float32)
    coarse = second.colours.astype(np.float32)
    shrink = ALIGNED_AT / second.detail**0.5
    small_first, small_second = (_shrunk(np.ascontiguousarray(pixels[..., 0]), shrink) for pixels in (fine, coarse))
    refined = refine(small_first, small_second, warp, 12)
    warps = [refined, *(symmetry for symmetry in SYMMETRIES if np.abs(symmetry - warp).max() < 0.1)]
    likenesses = [
        edge_correlation(_inner(overlay(small_first, small_second.shape, w), second), small_second, 1) for w in warps
    ]
    if max(likenesses) < ALIKE and second.detail > (ALIGNED_AT / 2) ** 2:  # of a small picture, the sketch saw as much
        return Relation.NONE

    if not (first.is_whole and second.is_whole):
        return Relation.ALIKE
    if first.size == second.size and _is_shifted(refined, coarse.shape):
        return Relation.ALIKE
    for candidate in warps[::-1]:
        laid = overlay(fine, coarse.shape, candidate)
        if _regions_agree(laid, coarse) and not _has_own_grain(laid, coarse, first.size == second.size):
            return Relation.ALIKE | _containment(first, second, candidate)
    return Relation.ALIKE


def _containment(first: _Picture, second: _Picture, warp: np.ndarray) -> Relation:
    has_second, has_first = _lies_within(second, first, warp), _lies_within(first, second, np.linalg.inv(warp))
    if has_second and has_first:  # bars add pixels, and must not make a picture the one to keep
        has_second, has_first = not _is_padded(first, second), not _is_padded(second, first)
    return Relation(Relation.SECOND_IN_FIRST * has_second | Relation.FIRST_IN_SECOND * has_first)


def _is_padded(picture: _Picture, plain: _Picture) -> bool:
    """Whether it has bars that the other lacks, and no more detail within them."""
    within, plain_within = (each.filled * each.size[0] * each.size[1] for each in (picture, plain))
    return picture.filled < PADDED * plain.filled and PADDED * within <= plain_within


def _lies_within(part: _Picture, whole: _Picture, warp: np.ndarray) -> bool:
    """Borders aside, whether `part` is inside `whole`, and lacks little of it."""
    corners = (warp @ part.inner @ [[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]])[:2]
    slack = 1.2 / min(part.detail, whole.detail, 192**2) ** 0.5
    if corners.min() < -slack or corners.max() > 1 + slack:
        return False
    (left, top), (right, bottom) = _box_in(whole, corners)
    return (right - left) * (bottom - top) >= LIGHT_CROP


def _box_in(whole: _Picture, corners: np.ndarray) -> np.ndarray:
    ends = np.array([[*corners.min(axis=1), 1], [*corners.max(axis=1), 1]])
    return (ends @ np.linalg.inv(whole.inner).T)[:, :2].clip(0, 1)


def _is_shifted(warp: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Two frames of one size, at one scale, whose view has moved."""
    offset = (warp @ [0.5, 0.5, 1] - 0.5)[:2] * shape[1::-1]
    return bool(np.abs(warp[:2, :2] - np.eye(2)).max() < 0.01 and np.abs(offset).max() > SHIFT)


def _regions_agree(laid: Overlay, second: np.ndarray) -> bool:
    """Compression and resampling err where the contrast is high, so more is allowed there."""
    inside = cv2.erode(laid.covered.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    if not inside.any():
        return False
    difference = (laid.pixels - second) * inside[..., None]
    if np.abs(difference.sum(axis=(0, 1))).max() / inside.sum() > TONE * (1 + 16 / inside.sum() ** 0.5):
        return False
    greys = [cv2.GaussianBlur(np.ascontiguousarray(pixels[..., 0]), (0, 0), 0.8) for pixels in (laid.pixels, second)]
    contrast = np.minimum(*(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8)) for grey in greys))
    error = np.abs(cv2.GaussianBlur(np.ascontiguousarray(difference[..., 0]), (0, 0), 1))
    if (cv2.blur(error, (3, 3)) > LEVELS + CONTRAST * contrast / 2).any():
        return False
    return bool(np.abs(cv2.blur(difference[..., 1:], (15, 15))).max() <= COLOUR)


def _has_own_grain(laid: Overlay, second: np.ndarray, is_same_size: bool) -> bool:
    """Where both are smooth, two shots have each their own sensor noise. A copy has the other's, or none."""
    greys = [np.ascontiguousarray(pixels[..., 0]) for pixels in (laid.pixels, second)]
    soft = [cv2.GaussianBlur(grey, (0, 0), 2) for grey in greys]
    slope = cv2.morphologyEx(soft[0] + soft[1], cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    smooth = laid.covered & (slope <= np.quantile(slope, 0.4)) & (soft[1] > 5) & (soft[1] < 250)
    if smooth.sum() < 500:
        return False
    bands = [[grey - blurred for grey, blurred in zip(greys, soft, strict=True)]]
    if is_same_size:  # nothing was resampled, so the noise shows between neighbouring pixels, even on a texture
        bands.append([cv2.filter2D(grey, -1, _FINEST) for grey in greys])
    return any(_are_unrelated(one[smooth], other[smooth]) for one, other in bands)


def _are_unrelated(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(min(one.std(), other.std()) > GRAIN and np.corrcoef(one, other)[0, 1] < SHARED_GRAIN)


def _inner(laid: Overlay, picture: _Picture) -> Overlay:
    within = overlay(np.ones(laid.covered.shape, np.uint8), laid.covered.shape, np.linalg.inv(picture.inner)).covered
    return Overlay(laid.pixels, laid.covered & within)


def _zoom(warp: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """How many of the first's pixels lie along one of the second's."""
    return float(abs(np.linalg.det(in_pixels(warp, first.shape, second.shape))) ** 0.5)


def _shrunk(pixels: np.ndarray, factor: float) -> np.ndarray:
    if factor > 0.97:
        return pixels
    size = max(1, round(factor * pixels.shape[1])), max(1, round(factor * pixels.shape[0]))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
