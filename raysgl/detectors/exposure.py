"""ADAE with outlier exposure: boosted sparse autoencoders that also learn to reconstruct negatives badly."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from raysgl.detectors.autoencoder import AutoencoderBase, Rounds
from raysgl.detectors.constraints import Count, MinorityOrAuto, NonNegative
from raysgl.detectors.training.plan import ERROR_FLOOR, MARGIN, SHARPNESS, Job
from raysgl.numerics import squared_norms

if TYPE_CHECKING:
    import torch

EVEN_SHARE = 0.5  # of each round's row weights; the rest goes to the rows that the earlier rounds got wrong


@dataclass(kw_only=True, eq=False, repr=False)
class ADAEOE(AutoencoderBase):
    """Each round's loss also raises the error on negatives above that on normal rows (Hendrycks et al., 2019).

    Later rounds give more weight to the rows, of both sorts, that the earlier ones ranked wrongly. The score is
    the rounds' mean log error: their outputs are not averaged, since each distorts a negative in its own way.

    n_rounds: the number of autoencoders.
    negative_weight: how much the negatives count in the loss, where the normal rows' error counts 1.
    contamination: a share, or "auto" for the threshold that best parts held-out rows from held-out negatives.

    `SGLAutoencoder` describes the other parameters.

    >>> detector = ADAEOE(random_state=0).fit(cats, negatives=other_animals)
    >>> detector.predict(new_rows)
    """

    n_rounds: Count = 3
    negative_weight: NonNegative = 1.0
    lam: NonNegative = 0.2
    contamination: MinorityOrAuto = "auto"

    coefficients_: np.ndarray = field(init=False)

    uses_negatives = True

    def staged_score_samples(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """The scores after each round. The last are `score_samples`."""
        logs = self._log_errors(self.scaler_(self._checked(X)))
        yield from -np.cumsum(logs, axis=0) / np.arange(1, len(logs) + 1)[:, None]

    def _rounds(self, rows: np.ndarray) -> Rounds:
        has_negatives = len(getattr(self, "_negatives", ())) > 0
        negatives = np.ascontiguousarray(self._scaled_negatives(rows))
        exposure = self.negative_weight if has_negatives else 0.0
        own_total, negative_total = np.zeros(len(rows)), np.zeros(len(negatives))
        weights = negative_weights = None
        networks = []
        for t in range(self.n_rounds):
            network = yield Job(
                rows=rows,
                weights=weights,
                negatives=negatives if exposure else None,
                negative_weights=negative_weights,
                exposure=exposure,
                lam=self.lam,
                mu=self.mu,
                seed=self.seed_ + t,
            )
            networks.append(network)
            own_total += np.log(network.errors(rows) + ERROR_FLOOR)
            negative_total += np.log(network.errors(negatives) + ERROR_FLOOR)
            own, others = own_total / (t + 1), negative_total / (t + 1)
            weights = _boosted(own - np.median(others))
            negative_weights = _boosted(np.median(own) - others)
        self.coefficients_ = np.full(self.n_rounds, 1 / self.n_rounds)
        self._keep(networks, np.ones(self.n_rounds))

    def _log_errors(self, rows: np.ndarray) -> np.ndarray:
        errors = [squared_norms(output - rows) for output in self.ensemble_.contributions(rows)]
        return np.log(np.stack(errors) + ERROR_FLOOR)

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        return self._log_errors(rows).mean(axis=0)

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import PrunedExposure

        return PrunedExposure(self.scaler_, self.ensemble_)


def _boosted(wrongness: np.ndarray) -> np.ndarray:
    slopes = np.nan_to_num(expit(SHARPNESS * wrongness + MARGIN)) + 1e-12
    return EVEN_SHARE / len(slopes) + (1 - EVEN_SHARE) * slopes / slopes.sum()
