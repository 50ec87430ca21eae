"""Which training pictures are left out. Boosting would learn a defect among them by heart."""

import math

import numpy as np

from raysgl.detectors.base import learn_together
from raysgl.detectors.defects import MIN_PICTURES
from raysgl.detectors.members import Recipe
from raysgl.detectors.prototypes import PatchADAE
from raysgl.detectors.ramp import RampOCSVM
from raysgl.numerics import squared_distances

OUTLIER_Z = 3.5  # from this score on, a picture is left out, and named
GLARING_Z = 6.0  # and from this one on, it has no say in the threshold either
MOST_LEFT_OUT = 0.2
UNITS, ROWS = 400, 12_000
VARIANT_RATIO = 4  # a variant's pictures are this much nearer each other than the rest, in squared distance
STRANGER_RATIO = 12  # and this much farther from the rest than those are from each other. Real products reach 3


def screening_recipe(seed: int) -> Recipe:
    """A small model without boosting, which learns what is common, and not what a few defects share."""
    return Recipe(PatchADAE(n_rounds=1, hidden=UNITS), ROWS, has_layout=True, seed=seed)


def most_suspects(count: int) -> int:
    return min(math.ceil(MOST_LEFT_OUT * count), max(0, count - MIN_PICTURES - 1))


def suspects_among(scores: np.ndarray) -> np.ndarray:
    """The positions of the high scores that lie on the flat part of a one-class SVM's ramp loss.

    Only a high score is strange, so the low ones are made alike.
    """
    rows = scores.clip(0)[:, None]
    ramp = RampOCSVM(nu=2 * MOST_LEFT_OUT, r=0.55, width=1.0, normalize=False)
    learn_together([ramp], [rows], [rows[:0]], 0)
    suspects = np.union1d(ramp.saturated_[scores[ramp.saturated_] > OUTLIER_Z], np.flatnonzero(scores > GLARING_Z))
    return np.sort(suspects[np.argsort(-scores[suspects])][: most_suspects(len(scores))])


def strangers_among(mean_tokens: np.ndarray) -> np.ndarray:
    """A few pictures that are far from all the rest. They vouch for each other in the folds, so scores miss them."""
    beyond_a_few = np.sort(squared_distances(mean_tokens, mean_tokens), axis=1)[:, most_suspects(len(mean_tokens))]
    return np.flatnonzero(beyond_a_few > STRANGER_RATIO * np.median(beyond_a_few) + 1e-4)


def variants_among(suspects: np.ndarray, kept: np.ndarray, mean_tokens: np.ndarray) -> np.ndarray:
    """The suspects that resemble another far more than any kept picture."""
    if len(suspects) < 2:
        return suspects[:0]
    own = mean_tokens[suspects]
    to_each_other = (squared_distances(own, own) + np.diag(np.full(len(own), np.inf))).min(axis=1)
    return suspects[VARIANT_RATIO * to_each_other < squared_distances(own, mean_tokens[kept]).min(axis=1)]
