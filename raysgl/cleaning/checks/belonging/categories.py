"""What is wrong with whole categories, as against single images."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from raysgl.cleaning.checks.belonging.misfiling import Misfiling
from raysgl.cleaning.checks.belonging.rows import Rows
from raysgl.numerics import unit_rows

CONFUSED = 0.4  # of two categories' images, the share that the classifier gives to the wrong one; a coin gives 0.5
WEAK = 0.85  # accuracy
MIXED_SHARE = 0.25  # each of two groups has this share of the category at least
MIXED_MIN = 24
MIXED_COHERENCE = 0.2  # the cosine within each group, over that of unrelated images
MIXED_LIKENESS = 0.25  # the cosine between the groups, where 0 is unrelated and 1 is that within them


@dataclass(frozen=True)
class Overlap:
    pairs: list[tuple[int, int]]  # categories that cannot be told apart
    groups: np.ndarray  # for each category, the number of the group that such pairs join it to


def find_overlap(misfiling: Misfiling, category_count: int) -> Overlap:
    """Compares each pair alone: among the images of either, how the picture divides its vote between the two."""
    filed = np.broadcast_to(misfiling.candidates[:, :1], misfiling.candidates.shape).ravel()
    votes = coo_array((misfiling.prior.ravel(), (filed, misfiling.candidates.ravel())), (category_count,) * 2).tocsr()
    own = votes.diagonal()
    given, wrong = votes.tocoo(), votes.multiply(votes.T > 0).tocsr()
    first, second = given.row[given.row < given.col], given.col[given.row < given.col]
    if len(first):
        there, back = np.ravel(wrong[first, second]), np.ravel(wrong[second, first])
        error = (there / (there + own[first]) + back / (back + own[second])) / 2
        first, second = first[error >= CONFUSED], second[error >= CONFUSED]
    links = coo_array((np.ones(len(first)), (first, second)), (category_count,) * 2)
    return Overlap(
        list(zip(first.tolist(), second.tolist(), strict=True)), connected_components(links, directed=False)[1]
    )


def accuracy(misfiling: Misfiling, believed: np.ndarray) -> float | None:
    """How often the classifier finds the category of the images that are believed to be rightly filed."""
    return float(np.mean(misfiling.prior[believed].argmax(axis=1) == 0)) if believed.any() else None


def smaller_group(rows: Rows, category: int) -> float:
    """If the category is two groups with nothing in common, the smaller one's share; else 0."""
    sample = np.asarray(rows.directions[rows.slices[category]][:400])
    if len(sample) < MIXED_MIN:
        return 0.0
    side = _two_means(sample)
    if (share := float(min(side.mean(), 1 - side.mean()))) < MIXED_SHARE:
        return 0.0
    one, other = sample[side], sample[~side]
    within = min(_mean_cosine(one), _mean_cosine(other)) - rows.unrelated
    between = float(one.mean(axis=0) @ other.mean(axis=0)) - rows.unrelated
    return share if within > MIXED_COHERENCE and between < MIXED_LIKENESS * within else 0.0


def _two_means(sample: np.ndarray) -> np.ndarray:
    centred = sample - sample.mean(axis=0)
    direction = centred[:1]
    for _ in range(10):  # towards the first principal direction
        direction = unit_rows((centred @ direction.T).T @ centred)
    side = centred @ direction[0] > 0
    for _ in range(5):
        if side.all() or not side.any():
            break
        one, other = centred[side].mean(axis=0), centred[~side].mean(axis=0)
        side = (centred - (one + other) / 2) @ (one - other) > 0
    return side


def _mean_cosine(rows: np.ndarray) -> float:
    total = rows.sum(axis=0)
    return float((total @ total - len(rows)) / (len(rows) * (len(rows) - 1)))
