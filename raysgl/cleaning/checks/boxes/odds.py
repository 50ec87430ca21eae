"""From the networks' peaks to the probabilities that a box is missing, or empty."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from raysgl.cleaning.checks.boxes.objects import Sightings

EMPTY_SHARE = 0.003  # of boxes, before they are seen
LEAST_SPREAD = 0.5  # of the peaks' log odds
TYPICAL_PEAK, LEANING = 0.6, 10  # a class's typical peak leans on this one as on so many boxes
MISSING_MIDDLE, MISSING_SLOPE = 0.75, 8.0  # of a proposal's peak, over its class's typical one


def missing_probability(sightings: Sightings, labels: np.ndarray) -> np.ndarray:
    """An object without a box looks as much like its class as the boxed ones do."""
    peaks = pd.Series(sightings.peaks).groupby(labels)
    typical = (peaks.median() * peaks.size() + TYPICAL_PEAK * LEANING) / (peaks.size() + LEANING)
    likeness = sightings.proposals["peak"] / sightings.proposals["label"].map(typical.clip(lower=0.4))
    return expit(MISSING_SLOPE * (likeness.to_numpy(float) - MISSING_MIDDLE))


def empty_probability(sightings: Sightings, labels: np.ndarray) -> np.ndarray:
    """Where the peak lies between its class's, which have a long tail, and those of boxes put down at random."""
    own, empty = (logit(peaks.clip(1e-4, 1 - 1e-4)) for peaks in (sightings.peaks, sightings.peaks_elsewhere))
    if np.isfinite(empty).sum() < LEANING:
        return np.zeros(len(own))
    by_class = pd.Series(own).groupby(labels)
    middle = by_class.transform("median").to_numpy()
    spread = np.maximum(middle - by_class.transform("quantile", 0.1).to_numpy(), LEAST_SPREAD) / np.log(5)
    empty_middle, empty_spread = np.nanmedian(empty), max(np.nanstd(empty), LEAST_SPREAD) / np.sqrt(2)
    # Both are Laplace distributions. Below the empty boxes' middle, a peak says no more.
    own = own.clip(empty_middle, np.maximum(middle, empty_middle))
    log_ratio = np.abs(own - middle) / spread - (own - empty_middle) / empty_spread + np.log(spread / empty_spread)
    return expit(log_ratio + logit(EMPTY_SHARE))
