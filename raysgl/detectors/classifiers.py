"""Classifiers of a category against its negatives, behind the same scaling and threshold as the detectors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.linear_model import LogisticRegression

from raysgl.detectors.base import Detector
from raysgl.detectors.constraints import MinorityOrAuto, Positive
from raysgl.numerics import gaussian_kernel, squared_norms

if TYPE_CHECKING:
    import torch

MOST_OWN = 1200
WIDTH = 0.7  # of the kernel, over the variance of the rows


@dataclass(kw_only=True, eq=False, repr=False)
class _Classifier(Detector):
    ridge: Positive = 0.3
    contamination: MinorityOrAuto = "auto"

    uses_negatives = True

    def _labelled(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Rows of both sorts, which of them are normal, and their mean squared distance from their centre."""
        own = rows[self._sample(rows, MOST_OWN)]
        both = np.concatenate([own, self._scaled_negatives(rows)])
        variance = max(float(squared_norms(both - both.mean(axis=0)).mean()), 1e-9)
        return both, np.arange(len(both)) < len(own), variance


class Logistic(_Classifier):
    """scikit-learn's logistic regression. It is strong on the kinds of negative that it has met, and weak on others.

    ridge: the penalty. Its C is 3 / ridge, on rows of unit variance.
    """

    coef_: np.ndarray
    intercept_: float

    def _learn(self, rows: np.ndarray) -> None:
        both, is_normal, variance = self._labelled(rows)
        centre = both.mean(axis=0)
        model = LogisticRegression(C=3 / self.ridge, class_weight="balanced", max_iter=300, tol=1e-3)
        model.fit((both - centre) / variance**0.5, is_normal)
        self.coef_ = -model.coef_[0] / variance**0.5
        self.intercept_ = float(-model.intercept_[0] - centre @ self.coef_)

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.coef_ + self.intercept_

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import Linear

        return Linear(self.scaler_, self.coef_, self.intercept_)


class KernelRidge(_Classifier):
    """Kernel ridge regression of 1 for normal rows and 0 for negatives. Far from both, it falls to 0 too.

    ridge: the penalty. The kernel is Gaussian, and as wide as the rows of both sorts are spread.
    """

    support_vectors_: np.ndarray
    dual_coef_: np.ndarray
    width_: float

    def _learn(self, rows: np.ndarray) -> None:
        both, is_normal, variance = self._labelled(rows)
        self.support_vectors_, self.width_ = both, WIDTH * variance
        kernel = gaussian_kernel(both, both, self.width_)
        kernel[np.diag_indices_from(kernel)] += self.ridge
        self.dual_coef_ = cho_solve(
            cho_factor(kernel.T, overwrite_a=True, check_finite=False), is_normal.astype(kernel.dtype)
        )

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        return -gaussian_kernel(rows, self.support_vectors_, self.width_) @ self.dual_coef_

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import KernelSum

        return KernelSum(self.scaler_, self.support_vectors_, self.dual_coef_, self.width_)
