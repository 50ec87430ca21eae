"""ADAE+: sparse autoencoders boosted on the residual, with a score made for embeddings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from raysgl.detectors import blend
from raysgl.detectors.autoencoder import AutoencoderBase, Rounds
from raysgl.detectors.base import MIN_ROWS
from raysgl.detectors.blend import FLOOR
from raysgl.detectors.constraints import Count, MinorityOrAuto, NonNegative
from raysgl.detectors.scaling import Scaler, Whitener
from raysgl.detectors.training.plan import Job
from raysgl.numerics import blocks, lengths, nearest_distances, robust_spread

if TYPE_CHECKING:
    import torch

STEP = 0.3  # the share of each round's fit that is taken off the residual
TRUST = 0.7  # the share of the reconstruction that is subtracted: the rest keeps distance within the hidden space
SCREEN = 2.0  # robust deviations
PENALTY = 0.4  # of λ: a residual is a weaker signal than the rows that λ was chosen on
REFERENCES = 500


def typical_rows(rows: np.ndarray, references: np.ndarray) -> np.ndarray:
    """A mask without the isolated rows, a quarter at most.

    Isolation is the distance to the nearest eighth of the references, not to the centre: a category's second
    style stays if it is common.
    """
    k = max(4, len(references) // 8)
    distance = np.sqrt(np.concatenate([nearest_distances(block, references, k).mean(axis=1) for block in blocks(rows)]))
    keep = np.ones(len(rows), dtype=bool)
    for _ in range(3):
        limit = np.median(distance[keep]) + SCREEN * robust_spread(distance[keep])
        keep = distance <= max(limit, np.quantile(distance, 0.75))
    return keep


@dataclass(kw_only=True, eq=False, repr=False)
class ADAEPlus(AutoencoderBase):
    """Our detector. It departs from ADAE in four ways.

    Isolated rows are left out, so a few wrong training rows do little harm. Each round fits
    what the earlier ones left. Each reads a random half of the features. The score blends the absolute
    and the whitened error with the distance to neighbours and, for normalised rows, their original length.

    contamination: "auto" flags from 3% to 20% of normal rows: more when their scores are all alike, which marks a
        diffuse category that outliers come close to. It is 5% where rows are not normalised.

    `ADAE` and `SGLAutoencoder` describe the other parameters. `coefficients_` holds each round's weight.
    """

    n_rounds: Count = 10
    lam: NonNegative = 0.2
    contamination: MinorityOrAuto = "auto"

    coefficients_: np.ndarray = field(init=False)
    feature_weights_: np.ndarray = field(init=False)
    whitener_: Whitener = field(init=False)
    references_: np.ndarray = field(init=False)
    log_lengths_: np.ndarray = field(init=False)  # the lowest, the usual and the highest that count

    def staged_score_samples(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """The scores with the reconstruction of the first 1, 2, … rounds. The last are `score_samples`."""
        raw = self._checked(X)
        rows = self.scaler_(raw)
        residual, rest = rows.copy(), self._context(raw, rows)
        for part in self.ensemble_.contributions(rows):
            residual -= part
            yield -(self._error(residual) + rest)

    def _threshold(self) -> float:
        scores = self.held_out_scores_
        if self.contamination != "auto":
            return super()._threshold()
        if not self.scaler_.normalize:
            return float(np.quantile(scores, 0.05))
        return float(np.quantile(scores, np.clip(0.025 / max(scores.var(), FLOOR), 0.03, 0.2)))

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        scaled = Scaler.fit(rows, normalize=self.normalize)(rows)
        keep = typical_rows(scaled, scaled[self._sample(rows, REFERENCES)])
        rows = rows[keep] if keep.sum() >= MIN_ROWS else rows
        scaled = super()._prepare(rows)
        logs = np.log(lengths(rows) + FLOOR)
        self.log_lengths_ = np.median(logs) + np.array([-3, 0, 3]) * logs.std() * self.scaler_.normalize
        return scaled

    def _rounds(self, rows: np.ndarray) -> Rounds:
        rng, width = np.random.default_rng(self.seed_), rows.shape[1]
        residual, networks = rows, []
        for t in range(self.n_rounds):
            read = rng.permutation(width) < (width + 1) // 2
            network = yield Job(
                rows=rows * read, targets=residual, lam=PENALTY * self.lam, mu=self.mu, seed=self.seed_ + t
            )
            network.encoder *= read
            residual = residual - STEP * network.reconstruct(rows)
            networks.append(network)
        self.coefficients_ = np.full(self.n_rounds, STEP * TRUST)
        self._keep(networks, self.coefficients_)

        deviation = rows.std(axis=0)
        self.feature_weights_ = 1 / (deviation + 0.5 * deviation.mean() + FLOOR) / np.float32(width)
        sample = self._sample(rows, 4 * REFERENCES)
        self.whitener_ = Whitener.fit((1 - TRUST) * rows[sample] + TRUST * residual[sample], ridge=4, rank=64)
        self.references_ = rows[self._sample(rows, REFERENCES)]

    def _raw_strangeness(self, rows: np.ndarray) -> np.ndarray:
        scaled = self.scaler_(rows)
        return self._error(scaled - self.ensemble_.reconstruct(scaled)) + self._context(rows, scaled)

    def _error(self, residual: np.ndarray) -> np.ndarray:
        absolute = np.log(np.abs(residual) @ self.feature_weights_ + FLOOR)
        whitened = np.log(self.whitener_.distances(residual) + FLOOR)
        return blend.ABSOLUTE_ERROR * absolute + blend.WHITENED_ERROR * whitened

    def _context(self, raw: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        distance = nearest_distances(scaled, self.references_, blend.NEIGHBOURS).mean(axis=1)
        low, usual, high = self.log_lengths_
        length = np.log(lengths(raw) + FLOOR).clip(low, high) - usual
        return blend.NEIGHBOUR_DISTANCE * np.log(distance + FLOOR) + blend.ROW_LENGTH * length

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import PrunedPlus

        return PrunedPlus(
            self.scaler_,
            self.ensemble_,
            self.log_lengths_,
            feature_weights=self.feature_weights_,
            directions=self.whitener_.directions,
            references=self.references_,
        )
