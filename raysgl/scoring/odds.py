"""From a category's scores to the probability of being an outlier.

Two numbers describe an image: z, its robust z-score among the category's own images, and d, the median z of
images known not to belong. The log likelihood ratio is a function of both. Its four coefficients
were fitted by `benchmarks/calibration.py`. The share of outliers then comes from the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from raysgl.numerics import robust_spread

# By what gave the scores, and by what d was measured on: other categories' images or, alone, shuffled features.
COEFFICIENTS = {
    "clean": (4.11, 0.8, 0.77, -2.38),
    "clean alone": (0.0, 6.64, -1.36, -0.29),
    "saved": (3.96, 1.81, -0.24, -2.04),
    "saved alone": (0.0, 9.15, -7.42, 2.73),
}
SEPARATIONS = (2.5, 20.0)  # the range of d that the fit has seen
USUAL_SEPARATION = 10.0
SHRINKAGE = 100  # a category's share of outliers leans on the overall share as on this many images
MIN_SHARE, MAX_SHARE = 0.03, 0.45  # without a floor, the estimate collapses to zero when outliers are few


@dataclass(frozen=True)
class Scale:
    centre: float
    spread: float
    separation: float
    kind: str  # a key of COEFFICIENTS

    @classmethod
    def fit(cls, own: np.ndarray, strangers: np.ndarray, kind: str, *, alone: bool) -> "Scale":
        keep, floor = np.ones(len(own), dtype=bool), max(0.2 * robust_spread(own), 1e-9)
        for _ in range(5):  # outliers widen the upper side, so they are trimmed, and the lower side counts double
            centre = float(np.median(own[keep]))
            spread = max((robust_spread(own[keep]) + centre - float(np.quantile(own[keep], 0.16))) / 2, floor)
            keep = own < centre + 2.5 * spread
        gap = float(np.median(strangers)) - centre
        spread = max(spread, gap / SEPARATIONS[1], gap / (2 * len(own)))
        # Strangers nearer than the fit has seen are a category that overlaps this one. The nearer they are, the less
        # they say about outliers, so the more d is taken to be the usual one.
        overlap = np.clip(1 - gap / spread / SEPARATIONS[0], 0, 1)
        separation = float(max(gap / spread, SEPARATIONS[0]) + overlap**2 * (USUAL_SEPARATION - SEPARATIONS[0]))
        return cls(centre, spread, separation, f"{kind} alone" if alone else kind)

    def z(self, strangeness: np.ndarray) -> np.ndarray:
        return (strangeness - self.centre) / self.spread

    def evidence(self, z: np.ndarray) -> np.ndarray:
        """The log likelihood ratio of outlier to normal."""
        steepness, slope, constant, apart = COEFFICIENTS[self.kind]
        reach = z / self.separation  # 0 for a typical image, and 1 for a typical stranger
        return (steepness * reach.clip(0, 1) + apart) * np.log(self.separation) + slope * reach + constant


def probability(evidence: np.ndarray, share: float) -> np.ndarray:
    return expit(evidence + logit(share))


def estimate_shares(evidence: Sequence[np.ndarray]) -> np.ndarray:
    """Each category's share of outliers, by expectation-maximisation."""
    sizes, shares = np.array([len(values) for values in evidence]), np.full(len(evidence), 0.05)
    for _ in range(20):
        found = np.array([probability(values, share).sum() for values, share in zip(evidence, shares, strict=True)])
        overall = max(found.sum() / max(sizes.sum(), 1), MIN_SHARE)
        shares = np.minimum((found + SHRINKAGE * overall) / (sizes + SHRINKAGE), MAX_SHARE)
    return shares
