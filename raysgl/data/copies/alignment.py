"""Laying one picture over another: a coarse search over crops and turns, then ECC (Evangelidis and Psarakis, 2008).

A warp is a 3 × 3 matrix from one picture's unit square to the other's.
"""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from raysgl.data.pixels.measures import SKETCH_SIDE
from raysgl.numerics import blocks

VERSION = 1  # the cache lists the pairs that did not match. Whatever could make one of them match needs a new number
GRID = 12  # a window is compared at this many points a side
# Along either axis, a window's start and length.
WINDOWS = [(start * 0.08, 1 - cut * 0.08) for cut in range(5) for start in range(cut + 1)]
PROMISING = 0.55  # the coarse correlation from which a pair is aligned finely
ALIKE = 0.8  # the correlation of the sketches' edges from which a pair is kept
MIN_OVERLAP = 0.7  # of the smaller picture
_FLIP_X = np.array([[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]])
_TRANSPOSE = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]])
SYMMETRIES = [
    np.linalg.matrix_power(_TRANSPOSE @ _FLIP_X, turns) @ flip for flip in (np.eye(3), _FLIP_X) for turns in range(4)
]


@dataclass(frozen=True)
class Match:
    warp: np.ndarray  # from the second picture to the first
    likeness: float


@dataclass(frozen=True)
class Overlay:
    """The first picture as it lies in the second's frame."""

    pixels: np.ndarray
    covered: np.ndarray


def match_sketches(first: np.ndarray, second: np.ndarray) -> list[Match | None]:
    """A worker's task: for each pair of sketches, how they match, if they do."""
    parts = list(zip(blocks(first, 16), blocks(second, 16), strict=True))  # few enough for the processor's cache
    forward = [match for one, other in parts for match in _coarse(one, other)]
    backward = [match for one, other in parts for match in _coarse(other, one)]
    matches: list[Match | None] = []
    for one, other, there, back in zip(first, second, forward, backward, strict=True):
        if max(there.likeness, back.likeness) < PROMISING:
            matches.append(None)
        elif there.likeness >= back.likeness:
            matches.append(_fine(one, other, there.warp))
        else:
            found = _fine(other, one, back.warp)
            matches.append(found and Match(np.linalg.inv(found.warp), found.likeness))
    return matches


def refine(first: np.ndarray, second: np.ndarray, warp: np.ndarray, steps: int) -> np.ndarray:
    """The warp, improved on these grey pictures if ECC converges."""
    start = in_pixels(warp, first.shape, second.shape)[:2].astype(np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, steps, 1e-4)
    try:
        _, found = cv2.findTransformECC(second, first, start, cv2.MOTION_AFFINE, stop, None, 3)
    except cv2.error:
        return warp
    improved = np.linalg.inv(_to_pixels(first.shape)) @ np.vstack([found, [0, 0, 1]]) @ _to_pixels(second.shape)
    return improved if np.abs(improved - warp).max() < 0.3 and abs(np.linalg.det(improved)) > 0.2 else warp


def overlay(first: np.ndarray, shape: tuple[int, ...], warp: np.ndarray) -> Overlay:
    matrix, size = in_pixels(warp, first.shape, shape)[:2], (shape[1], shape[0])
    pixels = cv2.warpAffine(
        first, matrix, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    covered = cv2.warpAffine(
        np.ones(first.shape[:2], np.uint8), matrix, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
    return Overlay(pixels, covered > 0)


def edge_correlation(laid: Overlay, second: np.ndarray, blur: float) -> float:
    """Strong edges are damped, so that neither a shared outline nor a watermark decides."""
    if laid.covered.mean() < MIN_OVERLAP / 2:
        return 0.0
    edges = []
    for grey in (laid.pixels, second):
        soft = cv2.GaussianBlur(grey, (0, 0), blur)
        slopes = np.stack([cv2.Sobel(soft, cv2.CV_32F, *axis, ksize=1)[laid.covered] for axis in ((1, 0), (0, 1))])
        strength = np.hypot(*slopes)
        edges.append((slopes / (strength + strength.mean() + 1e-3)).ravel())
    return float(edges[0] @ edges[1] / (np.linalg.norm(edges[0]) * np.linalg.norm(edges[1]) + 1e-9))


def in_pixels(warp: np.ndarray, first: tuple[int, ...], second: tuple[int, ...]) -> np.ndarray:
    return _to_pixels(first) @ warp @ np.linalg.inv(_to_pixels(second))


def _to_pixels(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([[shape[1], 0, -0.5], [0, shape[0], -0.5], [0, 0, 1]])


def _fine(first: np.ndarray, second: np.ndarray, warp: np.ndarray) -> Match | None:
    first, second = first.astype(np.float32), second.astype(np.float32)
    warps = [warp, refine(first, second, warp, 10)]
    likenesses = [edge_correlation(overlay(first, second.shape, warp), second, 0.7) for warp in warps]
    return Match(warps[int(np.argmax(likenesses))], max(likenesses)) if max(likenesses) >= ALIKE else None


def _coarse(first: np.ndarray, second: np.ndarray) -> list[Match]:
    """The window of each first sketch, and the symmetry, that the whole of the second is most like."""
    count, windows = len(first), len(WINDOWS)
    sampling, slopes = _operators()
    whole = sampling[:GRID] @ second.astype(np.float32) @ sampling[:GRID].T
    turned = [np.rot90(side, turns, axes=(1, 2)) for side in (whole, whole[:, :, ::-1]) for turns in range(4)]
    templates = np.stack(turned, axis=1).reshape(count, len(SYMMETRIES), -1) @ slopes
    templates /= np.linalg.norm(templates, axis=2, keepdims=True) + 1e-6
    crops = (sampling @ first.astype(np.float32) @ sampling.T).reshape(count, windows, GRID, windows, GRID)
    crops = crops.transpose(0, 1, 3, 2, 4).reshape(count * windows**2, -1) @ slopes
    lengths = np.sqrt(np.einsum("ij,ij->i", crops, crops)).reshape(count, -1, 1) + 1e-6
    correlations = (crops.reshape(count, windows**2, -1) @ templates.transpose(0, 2, 1) / lengths).reshape(count, -1)
    matches = []
    for best, likeness in zip(correlations.argmax(axis=1), correlations.max(axis=1), strict=True):
        row, column, symmetry = np.unravel_index(best, (windows, windows, len(SYMMETRIES)))
        (top, height), (left, width) = WINDOWS[row], WINDOWS[column]
        matches.append(
            Match(np.array([[width, 0, left], [0, height, top], [0, 0, 1]]) @ SYMMETRIES[symmetry], float(likeness))
        )
    return matches


@functools.cache
def _operators() -> tuple[np.ndarray, np.ndarray]:
    """One samples every window along an axis. The other takes a window's lower frequencies, weighted as edges are."""
    centres = np.concatenate([start + length * (np.arange(GRID) + 0.5) / GRID for start, length in WINDOWS])
    widths = np.repeat([length / GRID / 2 for _, length in WINDOWS], GRID)
    sampling = np.exp(-0.5 * (((np.arange(SKETCH_SIDE) + 0.5) / SKETCH_SIDE - centres[:, None]) / widths[:, None]) ** 2)
    frequencies = np.arange(8)
    waves = np.cos(np.pi * np.outer(np.arange(GRID) + 0.5, frequencies) / GRID)
    slopes = np.kron(waves, waves) * np.hypot(*np.ix_(frequencies, frequencies)).ravel()
    return (sampling / sampling.sum(axis=1, keepdims=True)).astype(np.float32), slopes.astype(np.float32)
