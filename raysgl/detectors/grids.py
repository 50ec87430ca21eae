"""Arithmetic on grids of patches, whose rows and columns are an array's first two axes. All of it can be traced."""

from collections.abc import Sequence

import numpy as np


def smoothed(grid: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each value becomes a weighted sum of its neighbours, down and then across. The edge is repeated."""
    offsets = np.arange(len(weights)) - len(weights) // 2
    for _ in range(2):
        length = grid.shape[0]
        positions = np.arange(length, like=grid)
        sources = np.minimum(np.maximum(positions[:, None] + offsets, 0), length - 1)
        grid = sum(float(weight) * grid[sources[:, tap]] for tap, weight in enumerate(weights))  # type: ignore[assignment]
        grid = grid.transpose(1, 0, *range(2, grid.ndim))
    return grid


def gaussian_weights(sigma: float) -> np.ndarray:
    reach = round(4 * sigma)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return weights / weights.sum()


def stretched(grid: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A grid of single values, interpolated linearly to these rows and columns."""
    down, across = (_interpolation(grid, grid.shape[axis], shape[axis]) for axis in (0, 1))
    return down @ grid @ across.T


def pooled(grid: np.ndarray, cells: int) -> np.ndarray:
    """From (rows, columns, features) to (cells², features): each cell is the mean of what it covers."""
    rows, columns, width = grid.shape
    by_rows = _cell_shares(grid, rows, cells) @ grid.reshape(rows, -1)
    return (_cell_shares(grid, columns, cells) @ by_rows.reshape(cells, columns, width)).reshape(cells**2, width)


def _interpolation(like: np.ndarray, old: int, new: int) -> np.ndarray:
    """(new, old): how much of each old row goes into each new one."""
    middles = (np.arange(new, like=like) + 0.5) * old / new - 0.5
    distances = np.abs(middles.clip(0, old - 1)[:, None] - np.arange(old, like=like))
    return (1 - distances).clip(0).astype(np.float32)


def _cell_shares(like: np.ndarray, length: int, cells: int) -> np.ndarray:
    """(cells, length): how much of each cell lies in each row."""
    edges, starts = np.arange(cells + 1) * length / cells, np.arange(length, like=like)
    overlaps = np.minimum(edges[1:, None], starts + 1) - np.maximum(edges[:-1, None], starts)
    return (overlaps.clip(0) * cells / length).astype(np.float32)
