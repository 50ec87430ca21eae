"""The `ensemble` method: a weighted sum of detectors, each standardised on rows that it did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from sklearn.base import clone

from raysgl.detectors.base import Detector, fit_together
from raysgl.detectors.baselines import KNN, Mahalanobis
from raysgl.detectors.constraints import MinorityOrAuto
from raysgl.detectors.negatives import Negatives
from raysgl.detectors.scaling import Scaler, Standard

if TYPE_CHECKING:
    import torch


def standard_of(detector: Detector) -> Standard:
    negatives = -np.concatenate([detector.seen_scores_, detector.unseen_scores_])
    return Standard.fit(-detector.held_out_scores_, negatives, may_be_skewed=not detector.uses_negatives)


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleDetector(Detector):
    """members: raysgl's detectors, unfitted. The default is a Mahalanobis distance and nearest neighbours.

    weights: one for each member. They are equal by default.
    contamination: a share, or "auto" for the threshold that best parts held-out rows from held-out negatives.

    After `fit`, `members_` holds the fitted detectors.
    """

    members: Annotated[Sequence[Detector] | None, list, tuple, None] = None
    weights: Annotated[Sequence[float] | None, "array-like", None] = None
    contamination: MinorityOrAuto = "auto"

    members_: list[Detector] = field(init=False)
    standards_: list[Standard] = field(init=False)
    weights_: np.ndarray = field(init=False)

    uses_negatives = True

    @classmethod
    def _fit_together(cls, detectors: Sequence[Self], prepared: Sequence[tuple[np.ndarray, Negatives]]) -> None:
        """One seed gives all members the same folds, so that their held-out scores add up."""
        datasets, negatives = zip(*prepared, strict=True)
        for detector, rows in zip(detectors, datasets, strict=True):
            seed = detector.random_state if isinstance(detector.random_state, int) else detector.seed_
            members = detector.members or [Mahalanobis(normalize=detector.normalize), KNN(normalize=detector.normalize)]
            detector.members_ = [
                clone(member).set_params(random_state=seed, novelty=detector.novelty) for member in members
            ]
            weights = np.ones(len(members)) if detector.weights is None else np.asarray(detector.weights, dtype=float)
            if weights.shape != (len(members),):
                raise ValueError(f"Got {len(members)} members, and weights of shape {weights.shape}.")
            detector.weights_ = weights / weights.sum()
            detector.scaler_ = Scaler.fit(rows, normalize=detector.normalize)
        for alike in zip(*(detector.members_ for detector in detectors), strict=True):
            fit_together(alike, datasets, negatives)
        for detector in detectors:
            detector.standards_ = [standard_of(member) for member in detector.members_]
            for name in ("held_out_scores_", "seen_scores_", "unseen_scores_"):
                setattr(detector, name, -detector._combined([-getattr(member, name) for member in detector.members_]))

    def _combined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        standardised = [standard(part) for standard, part in zip(self.standards_, parts, strict=True)]
        return np.stack(standardised, axis=1) @ self.weights_

    def _raw_strangeness(self, rows: np.ndarray) -> np.ndarray:
        return self._combined([member._raw_strangeness(rows) for member in self.members_])

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import WeightedSum

        return WeightedSum(
            self.scaler_,
            [member._module() for member in self.members_],
            np.array([standard.logged for standard in self.standards_]),
            centres=np.array([standard.centre for standard in self.standards_]),
            spreads=np.array([standard.spread for standard in self.standards_]),
            weights=self.weights_,
        )
