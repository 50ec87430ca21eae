"""The ramp-loss one-class SVM, and ROCSVM, which trains again without what the ramp rejects (Xiao et al.)."""

import math
from dataclasses import dataclass, field

import numpy as np

from raysgl.detectors.constraints import Minority, Share, ShareOrNone
from raysgl.detectors.gaussian import KernelDetector, solve_hinge

MAX_PASSES = 30
Solution = tuple[np.ndarray, float, np.ndarray]


def solve_ramp(kernel: np.ndarray, nu: float, r: float | None) -> Solution:
    """The paper's α and ρ, and the set S of rows that pay the ramp's constant, as a mask.

    The objective is not convex, and a far row's own α can hold it off the ramp. So after a descent from an empty S,
    another starts from the rows that would be on the ramp without their own α, and the lower end wins.
    """
    r = 0.99 * (1 - nu) if r is None else r
    if r >= 1 - nu:
        raise ValueError(f"r must be below 1 - nu = {1 - nu:g}, or the objective has no minimum. Got {r:g}.")
    alpha, rho, saturated = first = _descend(kernel, nu, r, np.zeros(len(kernel), dtype=bool))
    start = kernel @ alpha - kernel.diagonal() * alpha <= r * rho
    if (start == saturated).all() or (1 - r) * start.sum() >= nu * len(kernel):
        return first

    def objective(solution: Solution) -> float:
        alpha, rho, _ = solution
        z = kernel @ alpha
        return alpha @ z / 2 - rho + np.clip(rho - z, 0, (1 - r) * rho).mean() / nu

    return min(first, _descend(kernel, nu, r, start), key=objective)


def _descend(kernel: np.ndarray, nu: float, r: float, chosen: np.ndarray) -> Solution:
    """With S fixed, the problem is an ordinary one-class SVM on the other rows.

    Alternating between that and S = {z ≤ rρ} never raises the objective.
    """
    n = len(kernel)
    for _ in range(MAX_PASSES):
        saturated, count = chosen, chosen.sum()
        alpha, rho = solve_hinge(kernel, (nu * n - (1 - r) * count) / (n - count), ~saturated)
        chosen = kernel @ alpha <= r * rho
        if (chosen == saturated).all() or (1 - r) * chosen.sum() >= nu * n:
            break
    return alpha / (nu * n), rho / (nu * n), saturated


@dataclass(kw_only=True, eq=False, repr=False)
class RampOCSVM(KernelDetector):
    """A one-class SVM whose loss stops growing, so that far rows do not pull on the boundary.

    nu: the trade-off of the ordinary one-class SVM.
    r: rows with z ≤ rρ pay a constant. It must be below 1 − nu. The default is just below, since in
        high dimensions all z lie close together and a smaller r leaves the ramp idle.

    After `fit`, `saturated_` holds the numbers of those rows: the set S.
    """

    nu: Share = 0.3
    r: ShareOrNone = None

    saturated_: np.ndarray = field(init=False)

    def _solve(self, kernel: np.ndarray) -> tuple[np.ndarray, float]:
        alpha, rho, saturated = solve_ramp(kernel, self.nu, self.r)
        self.saturated_ = self.rows_used_[saturated]
        return alpha, rho


def screen(kernel: np.ndarray, share: float, nu: float | None, r: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the ⌈share·n⌉ rows that the ramp model puts lowest, and of its set S."""
    alpha, _, saturated = solve_ramp(kernel, min(3 * share, 0.5) if nu is None else nu, r)
    removed = np.zeros(len(kernel), dtype=bool)
    removed[np.argsort(kernel @ alpha, kind="stable")[: math.ceil(share * len(kernel))]] = True
    return removed, saturated


@dataclass(kw_only=True, eq=False, repr=False)
class ROCSVM(KernelDetector):
    """Find the training outliers with the ramp model, remove them, and fit a one-class SVM on the rest.

    contamination: the prior share of outliers. That share is removed, and the threshold flags it.
    ramp_nu: the ramp model's ν; by default three times `contamination`, and at most 0.5.
    r: see `RampOCSVM`.
    nu: the final model's ν.

    After `fit`, `removed_` and `saturated_` hold the numbers of the removed rows and of the ramp's set S.
    """

    contamination: Minority = 0.1
    ramp_nu: ShareOrNone = None
    r: ShareOrNone = None
    nu: Share = 0.1

    removed_: np.ndarray = field(init=False)
    saturated_: np.ndarray = field(init=False)

    def _solve(self, kernel: np.ndarray) -> tuple[np.ndarray, float]:
        removed, saturated = screen(kernel, self.contamination, self.ramp_nu, self.r)
        self.removed_, self.saturated_ = self.rows_used_[removed], self.rows_used_[saturated]
        return solve_hinge(kernel, self.nu, ~removed)
