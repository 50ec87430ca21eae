"""What the kernel detectors share: libsvm, and scoring by a weighted sum of Gaussian kernels."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from sklearn.svm import OneClassSVM

from raysgl.detectors.base import Detector
from raysgl.detectors.constraints import PositiveOrAuto
from raysgl.numerics import gaussian_kernel

if TYPE_CHECKING:
    import torch


def solve_hinge(
    kernel: np.ndarray, nu: float, keep: np.ndarray | None = None, weights: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """libsvm's α and ρ for the rows in `keep`. The other rows get α = 0."""
    rows = np.arange(len(kernel)) if keep is None else np.flatnonzero(keep)
    own = kernel if len(rows) == len(kernel) else kernel[np.ix_(rows, rows)]
    svm = OneClassSVM(kernel="precomputed", nu=nu, tol=1e-5)
    svm.random_state = 0  # it uses no random numbers, but would draw one from NumPy's global state
    svm.fit(own, sample_weight=weights)
    alpha = np.zeros(len(kernel))
    alpha[rows[svm.support_]] = svm.dual_coef_[0]
    return alpha, float(svm.offset_[0])


@dataclass(kw_only=True, eq=False, repr=False)
class KernelDetector(Detector):
    """A subclass implements `_solve`. The score is z/ρ, where z = Σ αᵢ k(xᵢ, x), so the boundary is at 1.

    width: the kernel's s, as a multiple of the mean squared distance between training rows. "auto" is
        0.5 for embeddings, and narrows with fewer features, where data has shapes to follow.

    Above 5,000 rows, a seeded sample of 5,000 is used. `rows_used_` has the numbers of those rows.
    """

    width: PositiveOrAuto = "auto"

    width_: float = field(init=False)
    rows_used_: np.ndarray = field(init=False)
    support_vectors_: np.ndarray = field(init=False)
    dual_coef_: np.ndarray = field(init=False)
    rho_: float = field(init=False)

    def _solve(self, kernel: np.ndarray) -> tuple[np.ndarray, float]:
        raise NotImplementedError

    def _learn(self, rows: np.ndarray) -> None:
        self.rows_used_ = self._sample(rows)
        rows, features = rows[self.rows_used_], rows.shape[1]
        relative = min(0.5, 0.05 * features) if self.width == "auto" else float(self.width)
        self.width_ = relative * 2 * features  # scaled rows lie a mean squared distance of 2 × features apart
        alpha, self.rho_ = self._solve(gaussian_kernel(rows, rows, self.width_).astype(np.float64, copy=False))
        self.support_vectors_, self.dual_coef_ = rows[alpha != 0], alpha[alpha != 0]

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        return -(gaussian_kernel(rows, self.support_vectors_, self.width_) @ self.dual_coef_) / self.rho_

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import KernelSum

        return KernelSum(self.scaler_, self.support_vectors_, self.dual_coef_ / self.rho_, self.width_)
