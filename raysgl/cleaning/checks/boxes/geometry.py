"""Boxes as arrays of shape (boxes, 4): left, top, right and bottom."""

import numpy as np

OVERHANG = 0.5  # the share of a box that may lie outside its picture
OUTSIDE = "It lies outside the picture."


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def middles_of(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def intersections(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    starts, ends = np.maximum(some[:, None, :2], others[:, :2]), np.minimum(some[:, None, 2:], others[:, 2:])
    return (ends - starts).clip(0).prod(axis=2)


def overlaps(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union, for every pair."""
    shared = intersections(some, others)
    return shared / np.maximum(areas(some)[:, None] + areas(others) - shared, 1e-12)


def problems(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each box, a sentence or "". `sizes` has its picture's width and height."""
    inside = areas(boxes.clip(0, np.tile(sizes, 2)))
    faults = [areas(boxes) < 1, inside < (1 - OVERHANG) * areas(boxes)]
    return np.select(faults, ["It has no area.", OUTSIDE], "")


def patch_centres(rows: int, columns: int) -> np.ndarray:
    """(patches, 2): x and y, in shares of the picture."""
    down, across = np.mgrid[:rows, :columns].reshape(2, -1) + 0.5
    return np.column_stack([across / columns, down / rows])


def centrality(boxes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """(boxes, patches): 1 at a box's most central patch, and near 0 at its edge. `boxes` are in shares."""
    middles, sides = middles_of(boxes), boxes[:, 2:] - boxes[:, :2]
    spreads = np.maximum(sides / 4, 0.4 / np.array([columns, rows]))
    squares = (((patch_centres(rows, columns) - middles[:, None]) / spreads[:, None]) ** 2).sum(axis=2)
    return np.exp((squares.min(axis=1, keepdims=True) - squares) / 2).astype(np.float32)
