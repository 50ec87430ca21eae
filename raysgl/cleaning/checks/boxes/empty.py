"""The probability that a box is empty, from how it compares with boxes that were put down at random."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from raysgl.cleaning.checks.boxes.objects import FOLDS, Objects
from raysgl.numerics import unit_rows

EMPTY_SHARE = 0.013  # of boxes, before they are seen. See `benchmarks/boxes.py empty`
LEAST_SPREAD = 0.5  # of the peaks' log odds
LEAST_MOVED = 10  # boxes that were put down at random
STRENGTH, MOST_ROWS = 30, 10_000  # the inverse of the classifier's penalty; and the boxes of each sort that it learns


def empty_probability(objects: Objects, labels: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Boxes with one number in `sets` do not vouch for each other."""
    if np.isfinite(objects.background_peaks).sum() < LEAST_MOVED:
        return np.zeros(len(labels))
    return expit(_by_peaks(objects, labels) + _by_tokens(objects, sets) + logit(EMPTY_SHARE))


def _by_tokens(objects: Objects, sets: np.ndarray) -> np.ndarray:
    """A log likelihood ratio, from a classifier of the mean token within a box."""
    own, empty = (unit_rows(tokens.astype(np.float32)) for tokens in (objects.tokens, objects.background_tokens))
    folds, is_free = pd.factorize(sets)[0] % FOLDS, np.isfinite(objects.background_peaks)
    log_ratios = np.zeros(len(own))
    for fold in np.unique(folds):
        real, moved = own[folds != fold][:MOST_ROWS], empty[is_free & (folds != fold)][:MOST_ROWS]
        if len(moved):
            classifier = LogisticRegression(C=STRENGTH, class_weight="balanced", max_iter=200)
            classifier.fit(np.concatenate([real, moved]), np.repeat([False, True], [len(real), len(moved)]))
            log_ratios[folds == fold] = classifier.decision_function(own[folds == fold])
    return log_ratios


def _by_peaks(objects: Objects, labels: np.ndarray) -> np.ndarray:
    """A log likelihood ratio: where the peak lies between its class's, which have a long tail, and the empty boxes'."""
    own, empty = (logit(peaks.clip(1e-4, 1 - 1e-4)) for peaks in (objects.peaks, objects.background_peaks))
    by_class = pd.Series(own).groupby(labels)
    middle = by_class.transform("median").to_numpy()
    spread = np.maximum(middle - by_class.transform("quantile", 0.1).to_numpy(), LEAST_SPREAD) / np.log(5)
    empty_middle, empty_spread = np.nanmedian(empty), max(np.nanstd(empty), LEAST_SPREAD) / np.sqrt(2)
    # Both are Laplace distributions. Below the empty boxes' middle, a peak says no more.
    own = own.clip(empty_middle, np.maximum(middle, empty_middle))
    return np.abs(own - middle) / spread - (own - empty_middle) / empty_spread + np.log(spread / empty_spread)
