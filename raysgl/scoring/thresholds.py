"""A threshold for a stated share of false alarms, from the scores of good pictures that a model did not learn."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

DEFAULT_FALSE_ALARMS = 0.02
CLEARANCE = 1e-4  # above the good scores, so that rounding flags none that tie with the threshold
MOST_STORED = 1000  # scores. Of more, that many quantiles are kept


def pictures_needed(false_alarms: float) -> int:
    """A new good picture beats all of n others one time in n + 1."""
    return math.ceil(1 / false_alarms - 1 - 1e-9)


def threshold_for(good_scores: Sequence[float] | np.ndarray, false_alarms: float) -> float:
    """Their quantile. With too few, it is past the highest, as far as a normal distribution would put it."""
    scores = np.asarray(good_scores)
    if len(scores) >= pictures_needed(false_alarms):
        return float(np.quantile(scores, 1 - false_alarms) + CLEARANCE)
    spread = max(scores.std(), 1e-6) * (1 + 1 / len(scores)) ** 0.5
    predicted = scores.mean() + stats.t.isf(false_alarms, max(len(scores) - 1, 2)) * spread
    return float(max(predicted, scores.max() + CLEARANCE))


def raised_towards(threshold: float, defect_scores: Sequence[float]) -> float:
    """If real defects all lie well above it, halfway to them: that costs none of them, and spares false alarms."""
    if len(defect_scores) < 3:
        return threshold
    lowest = min(min(defect_scores), np.mean(defect_scores) - 2 * np.std(defect_scores, ddof=1))
    return float(max(threshold, (threshold + lowest) / 2))


def stored_form(good_scores: Sequence[float] | np.ndarray) -> list[float]:
    scores = np.sort(good_scores)
    if len(scores) > MOST_STORED:
        scores = np.quantile(scores, np.linspace(0, 1, MOST_STORED))
    return scores.round(4).tolist()
