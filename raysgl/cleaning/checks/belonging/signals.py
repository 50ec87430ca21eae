"""What speaks for an image being off-topic, on a scale that all categories share.

A signal is scaled to be 0 for the dataset's typical image, and 1 for a typical negative: an image of another category,
scored as if it were filed here. The scale is not a category's own, so a dirty category looks dirty.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from raysgl.cleaning.checks.belonging.discriminant import Discriminant
from raysgl.cleaning.checks.belonging.kernel_ridge import KernelRidge
from raysgl.cleaning.checks.belonging.misfiling import Misfiling, as_memberships, find_misfiling, pick
from raysgl.cleaning.checks.belonging.neighbours import Closeness, closeness, connected_rows
from raysgl.cleaning.checks.belonging.rows import Rows, first_alike
from raysgl.numerics import robust_spread

DOUBTED_SHARE = 0.25  # of each category, left out of its core
DOUBTED_WEIGHT = 0.3
ISOLATED_SHARE = 0.2  # the same for a lone category
SHRINKAGE = 0.8  # whitening would hide how far an image is from everything
NEGATIVES = 100
MIN_WIDTH, MAX_SPREAD = 0.02, 0.55
MIN_CONTRAST = 0.5  # on that scale, between a row's own category and a random other

# Runs a function for each category, on the arguments that a second function makes for it.
ByCategory = Callable[[Callable[..., Closeness], Callable[[int], tuple[np.ndarray, ...]]], list[Closeness]]


@dataclass(frozen=True)
class Signals:
    neighbours: np.ndarray  # the scaled cosine to the nearest rows of the core
    votes: np.ndarray  # of the kernel classifier's score
    centre: np.ndarray  # of the cosine to the category's centre
    distance: np.ndarray  # like `neighbours`, but 1 is an image that has nothing in common with the category
    spread: float  # of the typical images' mean signal
    alternative: np.ndarray  # the mean signal in the likeliest other category
    misfiling: Misfiling


@dataclass(frozen=True)
class LoneSignals:
    distance: np.ndarray
    past_split: np.ndarray  # how far past the best split into two groups, in the groups' standard deviations


def contrast(rows: Rows, by_category: ByCategory) -> Signals:
    """For two categories or more."""
    discriminant = Discriminant(rows)
    kernel = KernelRidge(rows) if KernelRidge.suits(rows) else None
    misfiling = find_misfiling(rows, discriminant, kernel)
    rng = np.random.default_rng(0)
    elsewhere = (rows.labels + rng.integers(1, rows.category_count, len(rows))) % rows.category_count
    asked = np.column_stack([rows.labels, elsewhere, misfiling.alternative])
    negatives = _negatives(elsewhere, rows.category_count, rng)

    core = np.concatenate([_central(rows.directions[part], rows.alike_sets[part]) for part in rows.slices])
    weights = np.where(core, 1, DOUBTED_WEIGHT / np.bincount(rows.first_of_shot)[rows.first_of_shot])
    memberships = as_memberships(rows.labels[:, None], weights[:, None], rows.category_count)
    centre = _reaches(pick(discriminant.scores(memberships, SHRINKAGE), asked), asked, rows, core)
    votes = _reaches(pick(kernel.scores(memberships), asked), asked, rows, core) if kernel else centre

    def arguments(category: int) -> tuple[np.ndarray, ...]:
        part = rows.slices[category]
        return rows.directions[part], rows.alike_sets[part], core[part], rows.directions[negatives[category]]

    near = by_category(closeness, arguments)
    own = np.concatenate([part.own for part in near])
    typical = _typical(own, rows, core)[rows.labels]
    neighbours = _reach(own, typical, np.concatenate([part.negatives for part in near]))

    mean_signal = ((neighbours + votes[:, 0] + centre[:, 0]) / 3)[misfiling.odds <= max(1, np.median(misfiling.odds))]
    spread = max(float(np.median(mean_signal) - np.quantile(mean_signal, 0.16)), MIN_WIDTH)
    scale = min(1, MAX_SPREAD / spread)  # negatives that lie among the typical images are no measure of junk
    return Signals(
        neighbours=scale * neighbours,
        votes=scale * votes[:, 0],
        centre=scale * centre[:, 0],
        distance=_reach(own, typical, np.array([rows.unrelated])),
        spread=scale * spread,
        alternative=scale * (centre[:, 2] + votes[:, 2]) / 2,
        misfiling=misfiling,
    )


def isolation(rows: np.ndarray, alike_sets: np.ndarray) -> Closeness:
    """A worker's task: a lone category's closeness. Half of it is to all rows, which spares the rare styles."""
    to_core = closeness(rows, alike_sets, connected_rows(rows, alike_sets, ISOLATED_SHARE), rows[:1]).own
    to_all = closeness(rows, alike_sets, np.ones(len(rows), dtype=bool), rows[:1]).own
    return Closeness((2 * to_core + to_all) / 3, np.empty(0))


def lone(rows: Rows, by_category: ByCategory) -> LoneSignals:
    """For categories that have none to contrast with."""
    parts = [
        part.own
        for part in by_category(
            isolation, lambda number: (rows.directions[rows.slices[number]], rows.alike_sets[rows.slices[number]])
        )
    ]
    own = np.concatenate(parts)
    typical = np.quantile(own, 0.6)
    gap = max(typical - rows.unrelated, 1e-6)
    distance = (typical - own) / gap
    return LoneSignals(distance, _past_split(distance))


def _past_split(distance: np.ndarray) -> np.ndarray:
    """Two normal distributions of one width, by expectation-maximisation. The farther holds from 3% to 30%."""
    low, middle, high = np.quantile(distance, [0.1, 0.65, 0.97])
    width = max((middle - low) / 1.67, MIN_WIDTH)
    near, far, share = 0.0, max(high, 4 * width), 0.08
    for _ in range(10):
        log_odds = (far - near) * (distance - (near + far) / 2) / width**2 + logit(share)
        is_far = expit(log_odds) * (distance > 0)
        share = float(np.clip(is_far.mean(), 0.03, 0.3))
        near = np.average(distance, weights=1 - is_far + 1e-9)
        far = np.average(distance, weights=is_far + 1e-9)
        variance = np.mean(is_far * (distance - far) ** 2 + (1 - is_far) * (distance - near) ** 2)
        width = max(np.sqrt(variance), MIN_WIDTH)
    return np.clip((distance - (near + far) / 2) / width, -4, 4)


def _negatives(elsewhere: np.ndarray, category_count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """For each category, some rows of the others."""
    shuffled = rng.permutation(len(elsewhere))
    ordered = shuffled[np.argsort(elsewhere[shuffled], kind="stable")]
    groups = np.split(ordered, np.cumsum(np.bincount(elsewhere, minlength=category_count))[:-1])
    return [group[:NEGATIVES] for group in groups]


def _central(directions: np.ndarray, alike_sets: np.ndarray) -> np.ndarray:
    """A mask of the core. The centre is taken again from the nearer half, until junk that is alike lets go of it."""
    is_first = keep = first_alike(alike_sets) == np.arange(len(alike_sets))
    for share in (0.5, 0.5, DOUBTED_SHARE):
        cosines = directions @ directions[keep].mean(axis=0)
        keep = is_first & (cosines >= np.quantile(cosines[is_first], share))
    return keep


def _typical(own: np.ndarray, rows: Rows, core: np.ndarray) -> np.ndarray:
    """For each category, the score of a typical image. It differs only by what the category's size explains."""
    medians = np.array([np.median(own[part][core[part]]) for part in rows.slices])
    log_sizes = np.log(rows.sizes) - np.log(rows.sizes).mean()
    slope = medians @ log_sizes / (log_sizes @ log_sizes + 1)
    return np.median(medians - slope * log_sizes) + slope * log_sizes


def _reaches(scores: np.ndarray, categories: np.ndarray, rows: Rows, core: np.ndarray) -> np.ndarray:
    """The first column is for each row's own category, and the second for a random other.

    A classifier knows a negative's category, and shuns the others. It would share an unknown image out among all.
    """
    typical = _typical(scores[:, 0], rows, core)
    noise = robust_spread((scores[:, 0] - typical[rows.labels])[core])  # all that there is, if it cannot tell
    reaches = _reach(scores, typical[categories], scores[:, 1], 2 * noise)
    reaches *= np.clip(np.median(reaches[:, 1] - reaches[:, 0]) / MIN_CONTRAST, 0, 1)  # and then it says nothing
    return reaches * rows.category_count / (rows.category_count - 1)


def _reach(values: np.ndarray, typical: np.ndarray, negatives: np.ndarray, least: float = 0) -> np.ndarray:
    return (typical - values) / np.maximum(typical - np.median(negatives), max(least, MIN_WIDTH))
