"""Learning from decisions: a Gaussian process on the log odds, whose prior mean is what the checks found."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.special import expit

from raysgl.numerics import blocks, unit_rows

MOST_EXAMPLES = 1500  # the latest decisions
# The variances of what a decision says: about pictures like it in its category, and anywhere; and about its category.
LIKE_HERE, LIKE_ANYWHERE, CATEGORY = 5.0, 5.0, 1.0
SUREST = 6.0  # log odds: a person who disagrees with more is still believed


@dataclass(frozen=True)
class Pictures:
    features: np.ndarray
    categories: np.ndarray
    log_odds: np.ndarray  # from the checks

    def __getitem__(self, rows: np.ndarray | slice) -> "Pictures":
        return Pictures(self.features[rows], self.categories[rows], self.log_odds[rows])


def relearn(decided: Pictures, is_wrong: np.ndarray, others: Pictures, centre: np.ndarray) -> np.ndarray:
    """The log odds of the others. `centre` is the mean of the dataset's normalised features."""
    decided, is_wrong = decided[-MOST_EXAMPLES:], is_wrong[-MOST_EXAMPLES:]
    weights = _laplace_weights(_covariance(decided, decided, centre), decided.log_odds.clip(-SUREST, SUREST), is_wrong)
    shifts = [_covariance(others[part], decided, centre) @ weights for part in blocks(np.arange(len(others.log_odds)))]
    return others.log_odds + np.concatenate([np.empty(0), *shifts])


def _covariance(one: Pictures, other: Pictures, centre: np.ndarray) -> np.ndarray:
    first, second = (unit_rows(unit_rows(pictures.features) - centre) for pictures in (one, other))
    likeness = np.expm1(first @ second.T) / np.expm1(1)  # 0 for unrelated pictures, and 1 for the same
    is_same = one.categories[:, None] == other.categories
    return likeness * (LIKE_ANYWHERE + LIKE_HERE * is_same) + CATEGORY * is_same


def _laplace_weights(covariance: np.ndarray, prior: np.ndarray, is_wrong: np.ndarray) -> np.ndarray:
    """Newton's method for the posterior's mode (Rasmussen and Williams, Algorithm 3.1), damped."""
    weights = np.zeros(len(prior))
    for _ in range(5):
        shift = covariance @ weights
        chance = expit(prior + shift)
        curvature = np.maximum(chance * (1 - chance), 0.05)
        system = covariance + np.diag(1 / curvature)
        weights = solve(system, shift + (is_wrong - chance) / curvature, assume_a="pos", check_finite=False)
    return weights
