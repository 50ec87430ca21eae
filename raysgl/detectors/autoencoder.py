"""The sparse-group-lasso autoencoder, and what its ensembles share with it."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np

from raysgl.detectors.base import Detector
from raysgl.detectors.constraints import Count, NonNegative, PositiveOrNone, ShareOrEnds, Switch
from raysgl.detectors.training.ensemble import Ensemble
from raysgl.detectors.training.network import Network, sparsity
from raysgl.detectors.training.plan import Job, Training
from raysgl.detectors.training.stack import resolve_device, train_stack
from raysgl.numerics import squared_norms

if TYPE_CHECKING:
    import torch

# A model's training, written as a plain loop: it yields a job and is sent the trained network.
Rounds = Generator[Job, Network, None]


@dataclass(kw_only=True, eq=False, repr=False)
class AutoencoderBase(Detector):
    """A subclass implements `_rounds`. Those of many detectors advance together, a stack per round."""

    hidden: Count = 20
    epochs: Count = 30
    batch_size: Count = 64
    learning_rate: PositiveOrNone = None
    lam: NonNegative = 0.0
    mu: ShareOrEnds = 0.5
    device: Annotated[str, str] = "cpu"

    ensemble_: Ensemble = field(init=False)
    sparsity_: dict[str, float] = field(init=False)

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import PrunedEnsemble

        return PrunedEnsemble(self.scaler_, self.ensemble_)

    def _rounds(self, rows: np.ndarray) -> Rounds:
        raise NotImplementedError

    def _training(self) -> Training:
        return Training(
            hidden=self.hidden,
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            relu_output=getattr(self, "relu_output", False),
        )

    def _keep(self, networks: Sequence[Network], coefficients: Sequence[float] | np.ndarray) -> None:
        self.ensemble_ = Ensemble.prune(networks, coefficients)
        self.sparsity_ = sparsity([net for net, weight in zip(networks, coefficients, strict=True) if weight])

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        residual = self.ensemble_.reconstruct(rows)
        residual -= rows
        return squared_norms(residual)

    @classmethod
    def _learn_together(cls, detectors: Sequence[Self], datasets: Sequence[np.ndarray]) -> None:
        training, device = detectors[0]._training(), resolve_device(detectors[0].device)
        routines = [
            detector._rounds(detector._prepare(rows).astype(np.float32, copy=False))
            for detector, rows in zip(detectors, datasets, strict=True)
        ]
        if training.relu_output and any(rows.min() < 0 for rows in datasets):
            raise ValueError("A ReLU output cannot reproduce negative features. Use relu_output=False.")
        waiting = {routine: next(routine) for routine in routines}
        while waiting:
            networks = train_stack(list(waiting.values()), training, device=device)
            for routine, network in zip(list(waiting), networks, strict=True):
                try:
                    waiting[routine] = routine.send(network)
                except StopIteration:
                    del waiting[routine]


@dataclass(kw_only=True, eq=False, repr=False)
class SGLAutoencoder(AutoencoderBase):
    """One autoencoder with a sparse group lasso, trained by Ada-PGD. It scores by reconstruction error.

    hidden: ReLU units in the one hidden layer.
    epochs, batch_size, learning_rate: Adagrad's settings. The default rate is 0.6/√features, at most 0.1.
    lam, mu: the penalty is lam·(mu·Σ‖group‖₂ + (1 − mu)·‖W‖₁). With lam=0 this is a plain autoencoder.
    center: subtract the training mean.
    relu_output: the paper's output layer, for non-negative features with center=False.
    device: where it trains: "cpu", "cuda" or "auto". Scoring is on the CPU.

    `Detector` describes the other parameters. After `fit`, `sparsity_` holds the shares of zeros.
    """

    center: Switch = True
    relu_output: Switch = False

    def _rounds(self, rows: np.ndarray) -> Rounds:
        network = yield Job(rows=rows, lam=self.lam, mu=self.mu, seed=self.seed_)
        self._keep([network], [1.0])
