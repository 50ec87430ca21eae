"""How close each row is to its category's core. This is a worker's task, a category at a time."""

from dataclasses import dataclass

import numpy as np

from raysgl.numerics import blocks

NEIGHBOURS = 10
REFERENCES = 5000
STYLE = 40  # a group of this many images, or of an eighth of a small category, is a style of its own


@dataclass(frozen=True)
class Closeness:
    """Mean cosines to the nearest rows of the core."""

    own: np.ndarray
    negatives: np.ndarray


def closeness(rows: np.ndarray, core: np.ndarray, negatives: np.ndarray) -> Closeness:
    """`core` is a mask. A row is never its own neighbour."""
    chosen = np.flatnonzero(core)[:REFERENCES]
    return Closeness(nearest_cosines(rows, chosen, NEIGHBOURS), _to_nearest(negatives, rows[chosen], NEIGHBOURS))


def connected_rows(rows: np.ndarray, share: float) -> np.ndarray:
    """A mask without the `share` of rows that are most isolated. Small groups of junk let go of each other in turn."""
    count = int(np.clip(len(rows) // 8, NEIGHBOURS, STYLE))
    keep = np.ones(len(rows), dtype=bool)
    for _ in range(3):
        cosines = nearest_cosines(rows, np.flatnonzero(keep)[:REFERENCES], count)
        keep = cosines >= np.quantile(cosines, share)
    return keep


def nearest_cosines(rows: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """Each row's mean cosine to the nearest of the `chosen` rows, itself aside."""
    references, count = rows[chosen], max(1, min(count, len(chosen) - 1))
    means = []
    for part in blocks(np.arange(len(rows))):
        cosines = rows[part] @ references.T
        inside = np.flatnonzero((chosen >= part[0]) & (chosen <= part[-1]))
        cosines[chosen[inside] - part[0], inside] = -1
        means.append(_mean_of_largest(cosines, count))
    return np.concatenate(means)


def _to_nearest(rows: np.ndarray, references: np.ndarray, count: int) -> np.ndarray:
    return _mean_of_largest(rows @ references.T, min(count, len(references)))


def _mean_of_largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.partition(values, -count, axis=1)[:, -count:].mean(axis=1)
