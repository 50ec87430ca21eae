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


def closeness(rows: np.ndarray, alike_sets: np.ndarray, core: np.ndarray, negatives: np.ndarray) -> Closeness:
    """`core` is a mask."""
    chosen = _references(alike_sets, core)
    return Closeness(
        _nearest_cosines(rows, alike_sets, chosen, NEIGHBOURS), _to_nearest(negatives, rows[chosen], NEIGHBOURS)
    )


def connected_rows(rows: np.ndarray, alike_sets: np.ndarray, share: float) -> np.ndarray:
    """A mask without the `share` of rows that are most isolated. Small groups of junk let go of each other in turn."""
    count = int(np.clip(len(rows) // 8, NEIGHBOURS, STYLE))
    keep = np.ones(len(rows), dtype=bool)
    for _ in range(3):
        cosines = _nearest_cosines(rows, alike_sets, _references(alike_sets, keep), count)
        keep = cosines >= np.quantile(cosines, share)
    return keep


def _references(alike_sets: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """One row of each set of look-alikes."""
    rows = np.flatnonzero(mask)
    return np.sort(rows[np.unique(alike_sets[rows], return_index=True)[1]])[:REFERENCES]


def _nearest_cosines(rows: np.ndarray, alike_sets: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """Each row's mean cosine to the nearest of the `chosen` rows, its own look-alikes aside."""
    references, count = rows[chosen], max(1, min(count, len(chosen) - 1))
    means = []
    for part in blocks(np.arange(len(rows))):
        cosines = rows[part] @ references.T
        cosines[alike_sets[part, None] == alike_sets[chosen]] = -1
        means.append(_mean_of_largest(cosines, count))
    return np.concatenate(means)


def _to_nearest(rows: np.ndarray, references: np.ndarray, count: int) -> np.ndarray:
    return _mean_of_largest(rows @ references.T, min(count, len(references)))


def _mean_of_largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.partition(values, -count, axis=1)[:, -count:].mean(axis=1)
