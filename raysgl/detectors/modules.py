"""Fitted autoencoder detectors as torch modules."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from raysgl.detectors import plus
from raysgl.detectors.autoencoder import AutoencoderBase


def to_module(detector: AutoencoderBase, centre: float = 0, spread: float = 1) -> nn.Module:
    """A module that gives (strangeness − centre) / spread."""
    module = PrunedPlus(detector) if isinstance(detector, plus.ADAEPlus) else PrunedEnsemble(detector)
    module.centre, module.spread = centre, spread
    return module.eval()


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32)


class PrunedEnsemble(nn.Module):
    """Maps feature rows to their strangeness. It holds only the inputs and hidden units that are in use."""

    def __init__(self, detector: AutoencoderBase) -> None:
        super().__init__()
        ensemble, scaler = detector.ensemble_, detector.scaler_
        self.normalize, self.scale, self.relu_output = scaler.normalize, scaler.scale, ensemble.relu_output
        self.centre, self.spread = 0.0, 1.0
        self.members = list(pairwise(ensemble.bounds.tolist()))
        self.register_buffer("mean", _tensor(scaler.mean))
        self.register_buffer("inputs", torch.tensor(ensemble.inputs))
        self.register_buffer("coefficients", _tensor(ensemble.coefficients))
        for name in ("encoder", "hidden_bias", "decoder", "output_biases"):
            self.register_parameter(name, nn.Parameter(_tensor(getattr(ensemble, name))))

    def scaled(self, features: torch.Tensor) -> torch.Tensor:
        return ((nn.functional.normalize(features, dim=1) if self.normalize else features) - self.mean) / self.scale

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

    def __init__(self, detector: plus.ADAEPlus) -> None:
        super().__init__(detector)
        self.log_lengths = detector.log_lengths_.tolist()
        self.register_buffer("feature_weights", _tensor(detector.feature_weights_))
        self.register_buffer("directions", _tensor(detector.whitener_.directions))
        self.register_buffer("references", _tensor(detector.references_))

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features)
        residual = rows - self.reconstruct(rows)
        absolute = residual.abs() @ self.feature_weights
        whitened = (residual.square().sum(dim=1) - (residual @ self.directions).square().sum(dim=1)).clamp_min(0)
        neighbours = min(plus.NEIGHBOURS, len(self.references))
        near = torch.cdist(rows, self.references).square().topk(neighbours, largest=False).values.mean(dim=1)
        logs = (torch.stack([absolute, whitened, near, features.norm(dim=1)]) + plus.FLOOR).log()
        low, usual, high = self.log_lengths
        parts = (*logs[:3], logs[3].clamp(low, high) - usual)
        return torch.stack([weight * part for weight, part in zip(plus.BLEND, parts, strict=True)]).sum(dim=0)
