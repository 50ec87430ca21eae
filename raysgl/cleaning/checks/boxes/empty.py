"""From the networks' peaks to the probability that a box is empty."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from raysgl.cleaning.checks.boxes.objects import Objects

EMPTY_SHARE = 0.003  # of boxes, before they are seen
LEAST_SPREAD = 0.5  # of the peaks' log odds
LEAST_MOVED = 10  # boxes that were put down at random


def empty_probability(objects: Objects, labels: np.ndarray) -> np.ndarray:
    """Where the peak lies between its class's, which have a long tail, and those of boxes put down at random."""
    own, empty = (logit(peaks.clip(1e-4, 1 - 1e-4)) for peaks in (objects.peaks, objects.background_peaks))
    if np.isfinite(empty).sum() < LEAST_MOVED:
        return np.zeros(len(own))
    by_class = pd.Series(own).groupby(labels)
    middle = by_class.transform("median").to_numpy()
    spread = np.maximum(middle - by_class.transform("quantile", 0.1).to_numpy(), LEAST_SPREAD) / np.log(5)
    empty_middle, empty_spread = np.nanmedian(empty), max(np.nanstd(empty), LEAST_SPREAD) / np.sqrt(2)
    # Both are Laplace distributions. Below the empty boxes' middle, a peak says no more.
    own = own.clip(empty_middle, np.maximum(middle, empty_middle))
    log_ratio = np.abs(own - middle) / spread - (own - empty_middle) / empty_spread + np.log(spread / empty_spread)
    return expit(log_ratio + logit(EMPTY_SHARE))
