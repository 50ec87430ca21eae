"""Fitted autoencoder detectors as torch modules."""

from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import nn

from raysgl.detectors import blend
from raysgl.detectors.scaling import Scaler
from raysgl.training.ensemble import Ensemble


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32)


class PrunedEnsemble(nn.Module):
    """Maps feature rows to their strangeness. It holds only the inputs and hidden units that are in use."""

    def __init__(self, scaler: Scaler, ensemble: Ensemble) -> None:
        super().__init__()
        self.normalize, self.scale, self.relu_output = scaler.normalize, scaler.scale, ensemble.relu_output
        self.centre, self.spread = 0.0, 1.0
        self.members = list(pairwise(ensemble.bounds.tolist()))
        self.register_buffer("mean", _tensor(scaler.mean))
        self.register_buffer("inputs", torch.tensor(ensemble.inputs))
        self.register_buffer("coefficients", _tensor(ensemble.coefficients))
        for name in ("encoder", "hidden_bias", "decoder", "output_biases"):
            self.register_parameter(name, nn.Parameter(_tensor(getattr(ensemble, name))))

    def standardised(self, centre: float, spread: float) -> Self:
        """Make the module give (strangeness − centre) / spread."""
        self.centre = centre
        self.spread = spread
        return self

    def scaled(self, features: torch.Tensor) -> torch.Tensor:
        rows = nn.functional.normalize(features, dim=1) if self.normalize else features
        return (rows - self.mean) / self.scale

    def reconstruct(self, rows: torch.Tensor) -> torch.Tensor:
        hidden = torch.relu(rows[:, self.inputs] @ self.encoder.T + self.hidden_bias)
        total = torch.zeros_like(rows)
        for t, (start, stop) in enumerate(self.members):
            output = hidden[:, start:stop] @ self.decoder[start:stop] + self.output_biases[t]
            total = total + self.coefficients[t] * (torch.relu(output) if self.relu_output else output)
        return total

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (self.strangeness(features) - self.centre) / self.spread

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features)
        return (rows - self.reconstruct(rows)).square().sum(dim=1)


class PrunedPlus(PrunedEnsemble):
    """The same, with ADAE+'s blended score."""

    def __init__(
        self,
        scaler: Scaler,
        ensemble: Ensemble,
        *,
        feature_weights: np.ndarray,
        directions: np.ndarray,
        references: np.ndarray,
        log_lengths: np.ndarray,
    ) -> None:
        super().__init__(scaler, ensemble)
        self.log_lengths = log_lengths.tolist()
        self.register_buffer("feature_weights", _tensor(feature_weights))
        self.register_buffer("directions", _tensor(directions))
        self.register_buffer("references", _tensor(references))

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features)
        residual = rows - self.reconstruct(rows)
        absolute = residual.abs() @ self.feature_weights
        whitened = residual.square().sum(dim=1) - (residual @ self.directions).square().sum(dim=1)
        neighbours = min(blend.NEIGHBOURS, len(self.references))
        nearest = torch.cdist(rows, self.references).square().topk(neighbours, largest=False).values
        low, usual, high = self.log_lengths
        length = _log(features.norm(dim=1)).clamp(low, high) - usual
        return (
            blend.ABSOLUTE_ERROR * _log(absolute)
            + blend.WHITENED_ERROR * _log(whitened.clamp_min(0))
            + blend.NEIGHBOUR_DISTANCE * _log(nearest.mean(dim=1))
            + blend.ROW_LENGTH * length
        )


def _log(values: torch.Tensor) -> torch.Tensor:
    return (values + blend.FLOOR).log()
