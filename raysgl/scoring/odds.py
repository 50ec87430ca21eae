"""From a category's scores to the probability of being an outlier.

Two numbers describe an image: z, its robust z-score among the category's own images, and d, the median z of
images known not to belong. The log likelihood ratio is a smooth function of both. Its four coefficients
were fitted by `benchmarks/calibration.py`. The share of outliers then comes from the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from raysgl.detectors.scaling import robust_spread

# Against other categories' images, and against a lone category's own rows with their features shuffled.
COEFFICIENTS = {False: (2.6, 0.0, 2.0, -4.5), True: (0.5, 6.5, -5.0, 1.5)}
SEPARATIONS = (2.5, 20.0)  # the range of d that the fit has seen
SHRINKAGE = 50  # a category's share of outliers leans on the overall share as on this many images
MAX_SHARE = 0.45


@dataclass(frozen=True)
class Scale:
    centre: float
    spread: float
    separation: float
    alone: bool

    @classmethod
    def fit(cls, own: np.ndarray, strangers: np.ndarray, *, alone: bool) -> "Scale":
        keep, floor = np.ones(len(own), dtype=bool), max(0.2 * robust_spread(own), 1e-9)
        for _ in range(5):  # outliers widen the upper side, so they are trimmed, and the lower side counts double
            centre = float(np.median(own[keep]))
            spread = max((robust_spread(own[keep]) + centre - float(np.quantile(own[keep], 0.16))) / 2, floor)
            keep = own < centre + 2.5 * spread
        gap = float(np.median(strangers)) - centre
        spread = max(spread, gap / SEPARATIONS[1], gap / (2 * len(own)))
        return cls(centre, spread, max(gap / spread, SEPARATIONS[0]), alone)

    def z(self, strangeness: np.ndarray) -> np.ndarray:
        return (strangeness - self.centre) / self.spread

    def evidence(self, z: np.ndarray) -> np.ndarray:
        """The log likelihood ratio of outlier to normal."""
        tail, towards, constant, apart = COEFFICIENTS[self.alone]
        return tail * 3 * np.arcsinh(z / 3) + towards * z / self.separation + constant + apart * np.log(self.separation)


def probability(evidence: np.ndarray, share: float) -> np.ndarray:
    return expit(evidence + logit(share))


def estimate_shares(evidence: Sequence[np.ndarray]) -> np.ndarray:
    """Each category's share of outliers, by expectation-maximisation."""
    sizes, shares = np.array([len(values) for values in evidence]), np.full(len(evidence), 0.05)
    for _ in range(20):
        found = np.array([probability(values, share).sum() for values, share in zip(evidence, shares, strict=True)])
        overall = (found.sum() + 0.1) / (sizes.sum() + 10)
        shares = np.minimum((found + SHRINKAGE * overall) / (sizes + SHRINKAGE), MAX_SHARE)
    return shares


def shuffled(rows: np.ndarray) -> np.ndarray:
    """Stand-ins for strangers, where there is no other category: rows with their features in random order."""
    return np.random.default_rng(0).permuted(rows[:100], axis=1)
