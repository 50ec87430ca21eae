"""The kernel detectors that the two papers compare with."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from raysgl.detectors.constraints import Positive, Share
from raysgl.detectors.gaussian import KernelDetector, solve_hinge


@dataclass(kw_only=True, eq=False, repr=False)
class OCSVM(KernelDetector):
    """Schölkopf's one-class SVM, on the same kernel as ROCSVM. `nu` bounds the share of rows outside."""

    nu: Share = 0.1

    def _solve(self, kernel: np.ndarray) -> tuple[np.ndarray, float]:
        return solve_hinge(kernel, self.nu)


class WeightedOCSVM(OCSVM):
    """Yin et al.'s one-class SVM: a row far from the centre in feature space costs less to leave outside.

    The weights, in `weights_`, fall linearly with that distance, from 1 for the nearest row to 0.01.
    """

    weights_: np.ndarray

    def _solve(self, kernel: np.ndarray) -> tuple[np.ndarray, float]:
        distance = np.sqrt(np.maximum(1 - 2 * kernel.mean(axis=1) + kernel.mean(), 0))
        self.weights_ = 1 - 0.99 * (distance - distance.min()) / max(np.ptp(distance), 1e-12)
        return solve_hinge(kernel, self.nu, weights=self.weights_)


class EtaOCSVM(OCSVM):
    """Amer et al.'s one-class SVM: a 0-1 variable per row lets the share `contamination` go unpaid.

    It alternates between fitting the kept rows and keeping the rows that fit best. `removed_` has the rest.
    """

    removed_: np.ndarray

    def _solve(self, kernel: np.ndarray) -> tuple[np.ndarray, float]:
        chosen = np.ones(len(kernel), dtype=bool)
        for _ in range(30):
            keep = chosen
            alpha, rho = solve_hinge(kernel, self.nu, keep)
            chosen = np.ones_like(keep)
            chosen[np.argsort(kernel @ alpha, kind="stable")[: math.ceil(self.contamination * len(keep))]] = False
            if (chosen == keep).all():
                break
        self.removed_ = self.rows_used_[~keep]
        return alpha, rho


@dataclass(kw_only=True, eq=False, repr=False)
class LeastSquares(KernelDetector):
    """Quinn and Sugiyama's least-squares method. The score estimates the probability of being normal.

    It is a ridge regression of the constant 1 on kernels at up to 500 training rows. `ridge` is its penalty.
    """

    ridge: Positive = 1.0

    def _solve(self, kernel: np.ndarray) -> tuple[np.ndarray, float]:
        centres = self._sample(kernel, 500)
        basis, theta = kernel[:, centres], np.zeros(len(kernel))
        theta[centres] = solve(basis.T @ basis + self.ridge * np.eye(len(centres)), basis.sum(axis=0), assume_a="pos")
        return theta, 1.0
