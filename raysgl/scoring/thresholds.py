"""A threshold for a stated share of false alarms, from the scores of good pictures that a model did not learn."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

DEFAULT_FALSE_ALARMS = 0.02
CLEARANCE = 1e-4  # above the good scores, so that rounding flags none that tie with the threshold
MOST_STORED = 1000  # scores. Of more, that many quantiles are kept
# `benchmarks/verdicts.py` measures the rule with these.
ENOUGH_ABOVE = 8  # pictures above a quantile, so that none of them decides it
TAIL_SHARE, MOST_IN_TAIL = 0.5, 100
CLIPPED_SHARE = 0.05
USUAL_TAIL, USUAL_TAIL_WEIGHT = 0.7, 2  # the mean excess of standardised scores, and as how many pictures that counts
CONFIDENCE = 0.9

Scores = Sequence[float] | np.ndarray


def threshold_for(good_scores: Scores, false_alarms: float) -> float:
    """For a product's standardised scores. No one picture decides it.

    An exponential distribution is fitted to their upper half. The highest few count only as being that high or more.
    """
    scores = np.sort(good_scores)
    count = len(scores)
    in_tail = min(max(round(TAIL_SHARE * count), 1), MOST_IN_TAIL, count - 1)
    tail_share = (in_tail + 1) / (count + 1)
    if false_alarms * count >= ENOUGH_ABOVE or false_alarms >= tail_share:
        return float(np.quantile(scores, 1 - false_alarms, method="weibull") + CLEARANCE)
    start = scores[-in_tail - 1]
    clipped = min(max(round(CLIPPED_SHARE * count), 1), in_tail // 4 + 1, in_tail - 1)
    excess = np.minimum(scores[-in_tail:], scores[-clipped - 1]) - start
    mean_excess = (excess.sum() + USUAL_TAIL * USUAL_TAIL_WEIGHT) / (in_tail - clipped + USUAL_TAIL_WEIGHT)
    fitted = start + mean_excess * math.log(tail_share / false_alarms)
    most_above = min(max(math.ceil(false_alarms * count), 2), in_tail)  # a tail may be heavier than the fit
    return float(max(fitted, scores[-most_above] + CLEARANCE))


def expected_false_alarms(good_scores: Scores, threshold: float) -> tuple[float, float]:
    """The range that holds the share of new good pictures that is flagged: Clopper and Pearson's."""
    above = int((np.asarray(good_scores) >= threshold).sum())
    return tuple(stats.binomtest(above, len(good_scores)).proportion_ci(CONFIDENCE))


def false_alarms_to_catch(good_scores: Scores, score: float) -> float | None:
    """The least of the usual values of --false-alarms that flags this score."""
    shares = (0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
    return next((share for share in shares if threshold_for(good_scores, share) <= score), None)


def quantile_threshold(good_scores: Scores, false_alarms: float) -> float:
    """For a category: their quantile. With too few, it is past the highest, as far as a normal distribution puts it."""
    scores = np.asarray(good_scores)
    if len(scores) >= math.ceil(1 / false_alarms - 1 - 1e-9):
        return float(np.quantile(scores, 1 - false_alarms) + CLEARANCE)
    spread = max(scores.std(), 1e-6) * (1 + 1 / len(scores)) ** 0.5
    predicted = scores.mean() + stats.t.isf(false_alarms, max(len(scores) - 1, 2)) * spread
    return float(max(predicted, scores.max() + CLEARANCE))


def stored_form(good_scores: Scores) -> list[float]:
    scores = np.sort(good_scores)
    if len(scores) > MOST_STORED:
        scores = np.quantile(scores, np.linspace(0, 1, MOST_STORED))
    return scores.astype(float).round(4).tolist()
