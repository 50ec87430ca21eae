"""From a saved detector's scores to the probability of being an outlier.

Two numbers describe an image: z, its robust z-score among the category's own images, and the separation, which is
the median z of the negatives. The log likelihood ratio is a function of both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from raysgl.numerics import robust_spread
from raysgl.scoring.thresholds import quantile_threshold

# Fitted by `benchmarks/saved_curve.py`. A lone category has shuffled features in place of negatives.
CURVE = (3.96, 1.81, -0.24, -2.04)
CURVE_ALONE = (0.0, 9.15, -7.42, 2.73)
PRIOR = 0.1  # the share of outliers that is assumed among new images
SEPARATIONS = (2.5, 20.0)  # the range that the fit has seen
USUAL_SEPARATION = 10.0
LEAST_FALSE_ALARMS = 0.01
DEFECT_SLOPE = 1.5  # log odds for each unit of a defect's score. With no defects to fit to, it is a convention


@dataclass(frozen=True)
class Calibration:
    centre: float
    spread: float
    separation: float
    curve: Sequence[float]
    prior: float

    @classmethod
    def fit(cls, own: np.ndarray, negatives: np.ndarray, *, alone: bool) -> "Calibration":
        centre, spread = _centre_and_spread(own)
        gap = float(np.median(negatives)) - centre
        spread = max(spread, gap / SEPARATIONS[1], gap / (2 * len(own)))
        # Negatives nearer than the fit has seen are a category that overlaps this one. The nearer they are, the less
        # they say about outliers, so the more the separation is taken to be the usual one.
        overlap = np.clip(1 - gap / spread / SEPARATIONS[0], 0, 1)
        separation = float(max(gap / spread, SEPARATIONS[0]) + overlap**2 * (USUAL_SEPARATION - SEPARATIONS[0]))
        fitted = cls(centre, spread, separation, CURVE_ALONE if alone else CURVE, PRIOR)
        return fitted if alone else fitted.hugging(own)

    @classmethod
    def validated(cls, own: np.ndarray, negatives: np.ndarray) -> "Calibration":
        """Platt's scaling, on held-out rows of both sorts. Its soft targets keep a clean split from a sheer step."""
        centre, spread = _centre_and_spread(own)
        separation = max((float(np.median(negatives)) - centre) / spread, 1e-3)
        relative = (np.concatenate([own, negatives], dtype=float) - centre) / spread / separation
        sizes = [len(own), len(negatives)]
        doubt = 0.25 / sum(sizes)
        targets = np.repeat([doubt, 1 - doubt], sizes)
        weights = np.repeat(1 / np.array(sizes), sizes)
        # For a soft target, each row is there once as an outlier and once as a normal row.
        rows, is_outlier = np.tile(relative, 2)[:, None], np.repeat([True, False], len(relative))
        shares = np.concatenate([weights * targets, weights * (1 - targets)])
        line = LogisticRegression(C=1e7, tol=1e-8, max_iter=500).fit(rows, is_outlier, sample_weight=shares)
        slope, constant = max(float(line.coef_[0, 0]), 1e-3), float(line.intercept_[0])
        return cls(centre, spread, separation, (0.0, slope, constant, 0.0), PRIOR).hugging(own)

    @classmethod
    def around(cls, threshold: float) -> "Calibration":
        """For a score that is standardised already. Its probability is 0.5 at the threshold."""
        return cls(0.0, 1.0, 1.0, (0.0, DEFECT_SLOPE, -DEFECT_SLOPE * threshold, 0.0), 0.5)

    def moved_to(self, z: float) -> "Calibration":
        """The same curve, with a probability of 0.5 at this score."""
        steepness, slope, constant, apart = self.curve
        return replace(self, curve=(steepness, slope, constant - float(self.log_odds(np.array(z))), apart))

    def hugging(self, own: np.ndarray) -> "Calibration":
        """The negatives cannot say where in a wide gap to cut. Kinds that nobody has seen lie in it, so cut early."""
        farthest = quantile_threshold(self.z(own), LEAST_FALSE_ALARMS)
        return self.moved_to(farthest) if farthest < self.z_at(0.5) else self

    def flagging(self, false_alarms: float | None, held_out: np.ndarray) -> "Calibration":
        """Moved so that this share of good rows is flagged, if one is given. `held_out` is their strangeness."""
        return self.moved_to(quantile_threshold(self.z(held_out), false_alarms)) if false_alarms else self

    def strangeness_at(self, probability: float) -> float:
        return self.centre + self.spread * self.z_at(probability)

    def z_at(self, probability: float) -> float:
        """The score from which the probability is this, or more."""
        relative = np.array([-1e4, 0, 1, 1e4])  # the log odds are linear between these
        wanted = logit(np.clip(probability, 1e-300, 1 - 1e-16))
        return float(np.interp(wanted, self.log_odds(relative * self.separation), relative) * self.separation)

    def z(self, strangeness: np.ndarray) -> np.ndarray:
        return (strangeness - self.centre) / self.spread

    def log_odds(self, z: Any) -> Any:
        """Of an array, or of a tensor."""
        steepness, slope, constant, apart = self.curve
        relative = z / self.separation  # 0 for a typical image, and 1 for a typical negative
        log_ratio = (steepness * relative.clip(0, 1) + apart) * math.log(self.separation) + slope * relative + constant
        return log_ratio + float(logit(self.prior))

    def probability(self, z: np.ndarray) -> np.ndarray:
        return expit(self.log_odds(z))


def _centre_and_spread(scores: np.ndarray) -> tuple[float, float]:
    """Outliers widen the upper side, so they are trimmed, and the lower side counts double."""
    floor = max(0.2 * robust_spread(scores), 1e-9)
    kept = scores
    for _ in range(5):
        centre = float(np.median(kept))
        lower_spread = centre - float(np.quantile(kept, 0.16))
        spread = max((robust_spread(kept) + lower_spread) / 2, floor)
        kept = scores[scores < centre + 2.5 * spread]
    return centre, spread
