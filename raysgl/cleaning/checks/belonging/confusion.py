"""Who gets filed as whom, and how much to trust each classifier, both by the likelihood of the filed labels.

Each row has a shortlist of candidate categories, the first of which is the one that it is filed under.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

PSEUDO_COUNTS = 30  # in a row of the confusion matrix, times the root of its length: a pair's own rate needs evidence
MIN_SHARE, MAX_SHARE = 1e-3, 0.5
SIZE_POWER = 0.5  # how much more a larger category attracts
FIT_ROWS = 20_000
RANK_EDGES = (1, 2, 4, 8)  # a category's nearest other, its second, the next two, the next four, and the rest
RANK_COUNTS = 3  # misfiled images, by which each of those bands leans on the even rate
BIAS_SPREAD = 0.3  # of a category's intercept, before the data. A freer one explains a few misfiled images away


class Confusion:
    """`rates` has, for each row and candidate, the chance that an image of the candidate is filed as this row is.

    A pair's rate leans on that of the pairs that are as alike, since people confuse what is similar.
    """

    def __init__(self, candidates: np.ndarray, sizes: np.ndarray, likeness: np.ndarray) -> None:
        """`likeness` is of each category to each."""
        self._candidates, self._count = candidates, len(sizes)
        codes = candidates.astype(np.int64) * self._count + candidates[:, :1]
        self._pair = np.unique(codes, return_inverse=True)[1].reshape(codes.shape).astype(np.int32)
        is_itself = np.eye(self._count, dtype=bool)
        ranks = np.argsort(np.argsort(np.where(is_itself, np.inf, -likeness), axis=1), axis=1)
        self._bands = np.digitize(ranks, RANK_EDGES)
        self._spread = np.where(is_itself, 0, sizes**SIZE_POWER)  # over the others, if likeness played no part
        self._spread /= self._spread.sum(axis=1, keepdims=True)
        self.rates = self._usual(np.full(len(RANK_EDGES) + 1, 0.1))

    def posterior(self, prior: np.ndarray) -> np.ndarray:
        """Of the true category, given the classifiers' probabilities and the filed label."""
        joint = prior * self.rates
        return joint / joint.sum(axis=1, keepdims=True)

    def fit(self, prior: np.ndarray, steps: int = 5) -> None:
        """By expectation-maximisation."""
        pseudo_counts, band_count = PSEUDO_COUNTS * self._count**0.5, len(RANK_EDGES) + 1
        bands = self._bands[self._candidates[:, 1:], self._candidates[:, :1]].ravel()
        for _ in range(steps):
            posterior = self.posterior(prior)
            pairs = np.bincount(self._pair.ravel(), posterior.ravel())[self._pair]
            totals = np.bincount(self._candidates.ravel(), posterior.ravel(), self._count)
            share = max(1 - float(posterior[:, 0].mean()), MIN_SHARE)
            misfiled = np.bincount(bands, posterior[:, 1:].ravel(), band_count)
            exposed = np.bincount(self._bands.ravel(), (totals[:, None] * self._spread).ravel(), band_count)
            usual = self._usual((misfiled + RANK_COUNTS) / (exposed + RANK_COUNTS / share))
            rates = (pairs + pseudo_counts * usual) / (totals[self._candidates] + pseudo_counts)
            self.rates = rates.astype(np.float32)

    def _usual(self, shares: np.ndarray) -> np.ndarray:
        """The rates, if each band's pairs were confused as often as all are when that share is misfiled."""
        matrix = shares[self._bands] * self._spread
        matrix /= np.maximum(matrix.sum(axis=1, keepdims=True) / MAX_SHARE, 1)
        np.fill_diagonal(matrix, 1 - matrix.sum(axis=1))
        return matrix[self._candidates, self._candidates[:, :1]].astype(np.float32)


def blend(scores: np.ndarray, candidates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Class probabilities from scores by classifier, row and candidate. `weights` ends with the intercepts."""
    of_classifiers, intercepts = np.split(weights.astype(np.float32), [len(scores)])
    logits = np.tensordot(of_classifiers, scores, 1) + intercepts[candidates]
    return np.maximum(softmax(logits, axis=1), 1e-25)


def likeliest_weights(scores: np.ndarray, candidates: np.ndarray, rates: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The weights for `blend`. No classifier's is negative, and one that adds nothing gets zero."""
    step, count = -(-len(rates) // FIT_ROWS), len(scores)
    scores, candidates, rates = np.ascontiguousarray(scores[:, ::step]), candidates[::step], rates[::step]
    precision = np.where(np.arange(len(start)) < count, 0, BIAS_SPREAD**-2)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        prior = blend(scores, candidates, weights)
        likelihood = (prior * rates).sum(axis=1, keepdims=True)
        excess = (prior - prior * rates / likelihood).ravel()
        slopes = [scores.reshape(count, -1) @ excess, np.bincount(candidates.ravel(), excess, len(start) - count)]
        surprise = -np.log(likelihood).sum(dtype=np.float64) + precision @ weights**2 / 2
        return surprise / len(rates), (np.concatenate(slopes) + precision * weights) / len(rates)

    bounds = [(0, 50)] * count + [(-10, 10)] * (len(start) - count)
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 15}).x
