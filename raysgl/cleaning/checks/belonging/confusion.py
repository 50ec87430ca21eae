"""Who gets filed as whom, and how much to trust each classifier, both by the likelihood of the filed labels.

Each row has a shortlist of candidate categories, the first of which is the one that it is filed under.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

PSEUDO_COUNTS = 30  # in a row of the confusion matrix, times the root of its length: a pair's own rate needs evidence
MIN_SHARE = 1e-3
FIT_ROWS = 20_000


class Confusion:
    """`rates` has, for each row and candidate, the chance that an image of the candidate is filed as this row is."""

    def __init__(self, candidates: np.ndarray, sizes: np.ndarray) -> None:
        self._candidates, self._count = candidates, len(sizes)
        self._filed_share = sizes[candidates[:, 0]] / sizes.sum()
        codes = candidates.astype(np.int64) * self._count + candidates[:, :1]
        self._pair = np.unique(codes, return_inverse=True)[1].reshape(codes.shape).astype(np.int32)
        self.rates = self._evenly(0.1)

    def posterior(self, prior: np.ndarray) -> np.ndarray:
        """Of the true category, given the classifiers' probabilities and the filed label."""
        joint = prior * self.rates
        return joint / joint.sum(axis=1, keepdims=True)

    def fit(self, prior: np.ndarray, steps: int = 5) -> None:
        """By expectation-maximisation."""
        pseudo_counts = PSEUDO_COUNTS * self._count**0.5
        for _ in range(steps):
            posterior = self.posterior(prior)
            pairs = np.bincount(self._pair.ravel(), posterior.ravel())[self._pair]
            totals = np.bincount(self._candidates.ravel(), posterior.ravel())[self._candidates]
            share = max(1 - float(posterior[:, 0].mean()), MIN_SHARE)
            self.rates = ((pairs + pseudo_counts * self._evenly(share)) / (totals + pseudo_counts)).astype(np.float32)

    def _evenly(self, share: float) -> np.ndarray:
        """A `share` of the images is misfiled, into each category by its size."""
        redrawn = min(share * self._count / (self._count - 1), 0.99)
        rates = np.repeat(redrawn * self._filed_share[:, None], self._candidates.shape[1], axis=1)
        rates[:, 0] += 1 - redrawn
        return rates.astype(np.float32)


def blend(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Class probabilities from several classifiers' scores, indexed by classifier, row and candidate."""
    logits = np.tensordot(weights.astype(np.float32), scores, 1)
    return np.maximum(softmax(logits, axis=1), 1e-25)


def likeliest_weights(scores: np.ndarray, rates: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The weights for `blend`. None is negative, and a classifier that adds nothing gets zero."""
    step = -(-len(rates) // FIT_ROWS)
    scores, rates = np.ascontiguousarray(scores[:, ::step]), rates[::step]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        prior = blend(scores, weights)
        likelihood = (prior * rates).sum(axis=1, keepdims=True)
        excess = prior - prior * rates / likelihood
        gradient = scores.reshape(len(scores), -1) @ excess.ravel() / len(rates)
        return -float(np.log(likelihood).mean(dtype=np.float64)), gradient.astype(np.float64)

    bounds = [(0, 50)] * len(scores)
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 15}).x
