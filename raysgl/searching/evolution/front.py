"""Fronts of two objectives, both minimised."""

import numpy as np


def front_of(objectives: np.ndarray) -> np.ndarray:
    """The numbers of the finite rows that no other dominates, by rising first objective. Of equal rows, the first."""
    finite = np.flatnonzero(np.isfinite(objectives).all(axis=1))
    order = finite[np.lexsort(objectives[finite].T[::-1])]
    second = objectives[order, 1]
    return order[second < np.minimum.accumulate(np.concatenate([[np.inf], second]))[:-1]]


def knee_of(objectives: np.ndarray) -> int:
    """The number of the front's row farthest below the chord between its ends, with both axes scaled to [0, 1].

    Where nothing lies below the chord, it is the row nearest the ideal corner; of two, the one with the lower
    first objective.
    """
    front = front_of(objectives)
    if not len(front):
        raise ValueError("A knee needs at least one point with finite objectives.")
    if len(front) <= 2:
        return int(front[0])
    points = objectives[front]
    scaled = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    depth = 1 - scaled.sum(axis=1)
    return int(front[depth.argmax() if depth.max() > 1e-9 else np.linalg.norm(scaled, axis=1).argmin()])


def hypervolume(objectives: np.ndarray, reference: np.ndarray) -> float:
    """The share of the box between the origin and `reference` that the front dominates."""
    points = np.minimum(objectives[front_of(objectives)] / reference, 1)
    return float(np.diff(np.append(points[:, 0], 1)) @ (1 - points[:, 1]))
