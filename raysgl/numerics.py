"""Small array operations that every layer uses. `features.tracing` has the graph's form of those that dispatch."""

from functools import singledispatch
from typing import Any

import numpy as np

BLOCK_ROWS = 2048  # scored at a time, so that a matrix of distances stays small
EMBEDDING_WIDTH = 32  # from this many features on, rows are taken for embeddings, whose direction is what counts


@singledispatch
def squared_norms(rows: Any) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


@singledispatch
def lengths(rows: Any) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. All-zero rows stay zero."""
    divisors = np.maximum(lengths(rows), 1e-30).astype(rows.dtype)
    return rows / divisors[:, None]


@singledispatch
def blocks(rows: Any, size: int = BLOCK_ROWS) -> list[Any]:
    """Of an array, or of a list."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@singledispatch
def largest(values: Any, count: int) -> np.ndarray:
    """Along the last axis, the largest first. If there are fewer than `count`, all."""
    count = min(count, values.shape[-1])
    return np.sort(np.partition(values, -count)[..., -count:])[..., ::-1]


@singledispatch
def picked(numbers: Any, table: np.ndarray) -> Any:
    return table[numbers]


def robust_spread(values: np.ndarray) -> float:
    """The median absolute deviation, scaled to a normal distribution's standard deviation."""
    deviations = np.abs(values - np.median(values))
    return float(1.4826 * np.median(deviations))


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For every pair of rows. Rounding can take one a little below zero."""
    distances = a @ b.T
    distances *= -2
    distances += squared_norms(a)[:, None]
    distances += squared_norms(b)
    return distances


def nearest_distances(rows: np.ndarray, references: np.ndarray, k: int) -> np.ndarray:
    """Each row's squared distances to its k nearest references, the nearest first."""
    closeness = 2 * (rows @ references.T) - squared_norms(references)
    return np.maximum(squared_norms(rows)[:, None] - largest(closeness, k), 0)


def gaussian_kernel(a: np.ndarray, b: np.ndarray, width: float) -> np.ndarray:
    """exp(−‖a − b‖²/width) for every pair of rows."""
    exponent = squared_distances(a, b)
    exponent /= -width
    return np.exp(exponent, out=exponent)


def nearest(rows: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the number of its nearest reference, and the squared distance to that."""
    half_norms, numbers, distances = squared_norms(references) / 2, [], []
    for block in blocks(rows, 512):
        closeness = block @ references.T
        closeness -= half_norms
        numbers.append(closeness.argmax(axis=1))
        distances.append(squared_norms(block - picked(numbers[-1], references)))
    return np.concatenate(numbers), np.concatenate(distances)
