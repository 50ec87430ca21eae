"""ADAE for patches: boosted sparse autoencoders in which only the nearest unit fires."""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from raysgl.detectors.autoencoder import AutoencoderBase, Rounds
from raysgl.detectors.constraints import Count, NonNegative, Positive, ShareOrEnds
from raysgl.detectors.training.network import Network
from raysgl.detectors.training.plan import Job, Training
from raysgl.numerics import nearest, unit_rows

if TYPE_CHECKING:
    import torch

# `benchmarks/ensembles.py boosting` measures the first two.
BOOST = 4  # a later round draws rows in proportion to this power of their error
RIDGE = 2.0  # on the covariance of the residuals, in units of its mean variance
COARSE_UNITS = 256  # whose residuals give that covariance
ROWS_PER_UNIT = 10  # that a round draws
FEWEST_ROWS_PER_UNIT = 4
SAMPLE = 16_000  # rows for a covariance


@dataclass(kw_only=True, eq=False, repr=False)
class PatchADAE(AutoencoderBase):
    """A row's error is its squared distance to the nearest prototype of any round.

    A picture is as bad as its worst patch, so rare but harmless patches set the false alarms. Each later round draws
    the rows that the earlier ones fit worst, and learns just those. Rows are first projected on the directions in which
    `negatives`, patches of flaws, depart from the prototypes more than good patches do.

    n_rounds: autoencoders to train.
    hidden: prototypes in each, before pruning.
    n_components: directions to keep.
    lam, mu: the penalty on each prototype, relative to one that gets an equal share of the rows. The group lasso prunes
        whole prototypes, and the lasso single weights. What is left is fitted again without the penalty.

    `SGLAutoencoder` describes the other parameters. After `fit`:

    projection_: (features, n_components), which the scaled rows are multiplied by.
    prototypes_: (prototypes, n_components), of all rounds.
    sparsity_: the shares of pruned prototypes, `neuron_sparsity`, and of zero weights, `weight_sparsity`.

    >>> detector = PatchADAE(random_state=0).fit(patches, groups=picture_of_each_patch)
    >>> errors = -detector.score_samples(new_patches)
    """

    n_rounds: Count = 4
    hidden: Count = 640
    n_components: Count = 128
    epochs: Count = 3
    batch_size: Count = 2048
    learning_rate: Positive = 1.0
    lam: NonNegative = 1.0
    mu: ShareOrEnds = 0.9

    projection_: np.ndarray = field(init=False)
    prototypes_: np.ndarray = field(init=False)

    uses_negatives = gives_distances = True

    @property
    def weight_count(self) -> int:
        return self.scaler_.mean.size + self.projection_.size + int(np.count_nonzero(self.prototypes_))

    def _training(self) -> Training:
        return replace(super()._training(), winner_takes_all=True)

    def _rounds(self, rows: np.ndarray) -> Rounds:
        rng = np.random.default_rng(self.seed_)
        sample = rows[rng.permutation(len(rows))[:SAMPLE]]
        coarse = yield from self._round(sample, np.ones(len(sample)), COARSE_UNITS, rng, lam=0)
        negatives = self.__dict__.pop("_negatives", rows[:0])
        self.projection_ = _projection(sample, self.scaler_(negatives), coarse, self.n_components)
        rows = rows @ self.projection_

        rounds, errors, chances = [], np.full(len(rows), np.inf), np.ones(len(rows))
        for _ in range(self.n_rounds):
            prototypes = yield from self._round(rows, chances, self.hidden, rng, self.lam)
            rounds.append(prototypes)
            errors = np.minimum(errors, nearest(rows, prototypes)[1])
            chances = (errors / max(errors.max(), 1e-30)) ** BOOST + 1e-30
        self.prototypes_ = np.concatenate(rounds)
        units = self.n_rounds * self.hidden
        self.sparsity_ = {
            "neuron_sparsity": 1 - len(self.prototypes_) / units,
            "weight_sparsity": 1 - np.count_nonzero(self.prototypes_) / (units * rows.shape[1]),
        }

    def _round(
        self, rows: np.ndarray, chances: np.ndarray, hidden: int, rng: np.random.Generator, lam: float
    ) -> Generator[Job, Network, np.ndarray]:
        hidden = min(hidden, max(1, len(rows) // (FEWEST_ROWS_PER_UNIT * self.n_rounds)))
        drawn = rows[rng.choice(len(rows), ROWS_PER_UNIT * hidden, p=chances / chances.sum())]
        network = yield Job(rows=drawn, hidden=hidden, lam=lam / hidden, mu=self.mu, seed=int(rng.integers(2**31)))
        return _refitted(network.decoder, drawn)

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        return nearest(rows @ self.projection_, self.prototypes_)[1]

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import NearestPrototype

        return NearestPrototype(self.scaler_, projection=self.projection_, prototypes=self.prototypes_)


def _refitted(prototypes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The penalty has chosen the zeros, and has biased the rest. Those become the mean of each prototype's rows."""
    is_left = prototypes.any(axis=1)
    prototypes = prototypes[is_left] if is_left.any() else prototypes[:1]
    winners = nearest(rows, prototypes)[0]
    counts = np.bincount(winners, minlength=len(prototypes)).astype(np.float32)
    members = csr_array((np.ones(len(rows), np.float32), (winners, np.arange(len(rows)))), (len(prototypes), len(rows)))
    return ((members @ rows) * (prototypes != 0))[counts > 0] / counts[counts > 0, None]


def _projection(rows: np.ndarray, flaws: np.ndarray, prototypes: np.ndarray, count: int) -> np.ndarray:
    """The generalised eigenvectors of two covariances: that of flaws' residuals, over that of good ones."""

    def residuals(of: np.ndarray) -> np.ndarray:
        return of - prototypes[nearest(of, prototypes)[0]]

    def shrunk_covariance(of: np.ndarray, ridge: float) -> np.ndarray:
        covariance = (of.T @ of).astype(np.float64) / len(of)
        return covariance + max(ridge * np.trace(covariance) / len(covariance), 1e-9) * np.eye(len(covariance))

    departures = unit_rows(residuals(flaws) if len(flaws) else rows)  # without flaws, other patches stand in
    ratios, directions = eigh(shrunk_covariance(departures, 0.1), shrunk_covariance(residuals(rows), RIDGE))
    projection = (directions * ratios**0.25)[:, -count:].astype(np.float32)
    return projection / np.float32(max(np.sqrt(np.mean((rows @ projection) ** 2)), 1e-9))
