"""ADAE: AdaBoost over autoencoders (Chen et al., Algorithm 1)."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from raysgl.detectors.autoencoder import AutoencoderBase, Rounds, SGLAutoencoder
from raysgl.detectors.constraints import (
    COUNT,
    Constraints,
    one_of,
)
from raysgl.numerics import squared_norms
from raysgl.training.plan import Job


def boost(errors: np.ndarray, weights: np.ndarray, error_scaling: str) -> tuple[float, np.ndarray]:
    """Steps 2 to 5: a round's coefficient ln(1/β), and the next row weights.

    A round whose mean error reaches 0.5 would get a negative coefficient. It gets none, and the
    weights start again from equal.
    """
    floor = errors.min() if error_scaling == "minmax" else 0
    scaled = (errors.astype(np.float64) - floor) / max(errors.max() - floor, 1e-30)
    mean = max(float(weights @ scaled), 1e-10)
    if not mean < 0.5:
        return 0.0, np.full_like(weights, 1 / len(weights))
    beta = mean / (1 - mean)
    weights = weights * beta ** (1 - scaled)
    return float(-np.log(beta)), weights / weights.sum()


class ADAE(AutoencoderBase):
    """Boosted autoencoders, each trained with more weight on the rows that the last one fitted worst.

    With `lam` above zero this is ADAE-SGL. It assumes clean training rows.

    n_rounds: autoencoders to train.
    error_scaling: "minmax" scales a round's errors to [0, 1]. "max" divides by the largest, as printed.

    `SGLAutoencoder` describes the other parameters. After `fit`, `coefficients_` holds each round's
    share of the output.
    """

    coefficients_: np.ndarray

    _constraints: ClassVar[Constraints] = {
        **SGLAutoencoder._constraints,
        "n_rounds": [COUNT],
        "error_scaling": [one_of("minmax", "max")],
    }

    def __init__(
        self,
        *,
        n_rounds: int = 10,
        error_scaling: str = "minmax",
        hidden: int = 20,
        epochs: int = 30,
        batch_size: int = 64,
        learning_rate: float | None = None,
        lam: float = 0.0,
        mu: float = 0.5,
        center: bool = True,
        relu_output: bool = False,
        device: str = "cpu",
        contamination: float = 0.05,
        normalize: bool | str = "auto",
        novelty: bool = True,
        random_state: Any = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.error_scaling = error_scaling
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.lam = lam
        self.mu = mu
        self.center = center
        self.relu_output = relu_output
        self.device = device
        self.contamination = contamination
        self.normalize = normalize
        self.novelty = novelty
        self.random_state = random_state

    def staged_score_samples(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """The scores after each round. The last are `score_samples`.

        Until a round has earned a coefficient there is no ensemble, so those rounds repeat the first that has.
        """
        rows = self.scaler_(self._checked(X))
        output, waiting = np.zeros_like(rows), 0
        for part, share in zip(self.ensemble_.contributions(rows), np.cumsum(self.coefficients_), strict=True):
            output, waiting = output + part, waiting + 1
            if share:
                yield from [-squared_norms(output / float(share) - rows)] * waiting
                waiting = 0

    def _rounds(self, rows: np.ndarray) -> Rounds:
        weights = np.full(len(rows), 1 / len(rows))
        networks, coefficients = [], np.zeros(self.n_rounds)
        for t in range(self.n_rounds):
            network = yield Job(rows=rows, weights=weights, lam=self.lam, mu=self.mu, seed=self.seed_ + t)
            networks.append(network)
            coefficients[t], weights = boost(network.errors(rows), weights, self.error_scaling)
        if not coefficients.any():
            coefficients[0] = 1
        self.coefficients_ = coefficients / coefficients.sum()
        self._keep(networks, self.coefficients_)
