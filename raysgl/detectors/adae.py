"""ADAE: AdaBoost over autoencoders (Chen et al., Algorithm 1)."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from raysgl.detectors.autoencoder import AutoencoderBase, Rounds
from raysgl.detectors.constraints import Count, ErrorScaling, Switch
from raysgl.detectors.training.plan import Job
from raysgl.numerics import squared_norms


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


@dataclass(kw_only=True, eq=False, repr=False)
class ADAE(AutoencoderBase):
    """Boosted autoencoders, each trained with more weight on the rows that the last one fitted worst.

    With `lam` above zero this is ADAE-SGL. It assumes clean training rows.

    n_rounds: autoencoders to train.
    error_scaling: "minmax" scales a round's errors to [0, 1]. "max" divides by the largest, as printed.

    `SGLAutoencoder` describes the other parameters. After `fit`, `coefficients_` holds each round's
    share of the output.
    """

    n_rounds: Count = 10
    error_scaling: ErrorScaling = "minmax"
    center: Switch = True
    relu_output: Switch = False

    coefficients_: np.ndarray = field(init=False)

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
