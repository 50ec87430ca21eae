"""Fitted detectors as torch modules, from feature rows to their strangeness. All of them export to ONNX."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from raysgl.detectors import blend
from raysgl.detectors.scaling import Scaler
from raysgl.detectors.training.ensemble import Ensemble
from raysgl.detectors.training.plan import ERROR_FLOOR


class Scoring(nn.Module):
    def __init__(self, scaler: Scaler, **arrays: np.ndarray) -> None:
        super().__init__()
        self.normalize, self.scale = scaler.normalize, scaler.scale
        self.centre, self.spread = 0.0, 1.0
        for name, array in {"mean": scaler.mean, **arrays}.items():
            self.register_buffer(name, _tensor(array))

    def standardised(self, centre: float, spread: float) -> Self:
        """Make the module give (strangeness − centre) / spread."""
        self.centre = centre
        self.spread = spread
        return self

    def scaled(self, features: torch.Tensor) -> torch.Tensor:
        rows = nn.functional.normalize(features, dim=1) if self.normalize else features
        return (rows - self.mean) / self.scale

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (self.strangeness(features) - self.centre) / self.spread

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


class PrunedEnsemble(Scoring):
    """It holds only the inputs and hidden units that are in use."""

    def __init__(self, scaler: Scaler, ensemble: Ensemble, **arrays: np.ndarray) -> None:
        super().__init__(scaler, inputs=ensemble.inputs, coefficients=ensemble.coefficients, **arrays)
        self.relu_output = ensemble.relu_output
        self.members = list(pairwise(ensemble.bounds.tolist()))
        for name in ("encoder", "hidden_bias", "decoder", "output_biases"):
            self.register_parameter(name, nn.Parameter(_tensor(getattr(ensemble, name))))

    def outputs(self, rows: torch.Tensor) -> list[torch.Tensor]:
        """Each member's, times its coefficient."""
        read = rows[:, self.inputs] if len(self.inputs) else rows
        outputs = []
        for t, (start, stop) in enumerate(self.members):
            output = self.output_biases[t].expand_as(rows)
            if stop > start:
                hidden = torch.relu(read @ self.encoder[start:stop].T + self.hidden_bias[start:stop])
                output = output + hidden @ self.decoder[start:stop]
            outputs.append(self.coefficients[t] * (torch.relu(output) if self.relu_output else output))
        return outputs

    def reconstruct(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.stack(self.outputs(rows)).sum(dim=0)

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features)
        return _squared_norms(rows - self.reconstruct(rows))


class PrunedExposure(PrunedEnsemble):
    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features)
        errors = torch.stack([_squared_norms(output - rows) for output in self.outputs(rows)])
        return (errors + ERROR_FLOOR).log().mean(dim=0)


class PrunedPlus(PrunedEnsemble):
    """With ADAE+'s blended score. `arrays` are its feature_weights, directions and references."""

    def __init__(self, scaler: Scaler, ensemble: Ensemble, log_lengths: np.ndarray, **arrays: np.ndarray) -> None:
        super().__init__(scaler, ensemble, **arrays)
        self.log_lengths = log_lengths.tolist()

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features)
        residual = rows - self.reconstruct(rows)
        absolute = (residual.abs() * self.feature_weights).sum(dim=1)
        nearest = _nearest(rows, self.references, blend.NEIGHBOURS).values
        low, usual, high = self.log_lengths
        length = _log(_squared_norms(features).sqrt()).clamp(low, high) - usual
        return (
            blend.ABSOLUTE_ERROR * _log(absolute)
            + blend.WHITENED_ERROR * _log(_whitened(residual, self.directions))
            + blend.NEIGHBOUR_DISTANCE * _log(nearest.mean(dim=1))
            + blend.ROW_LENGTH * length
        )


class WhitenedDistance(Scoring):
    def __init__(self, scaler: Scaler, directions: np.ndarray, shrinkage: float) -> None:
        super().__init__(scaler, directions=directions)
        self.shrinkage = shrinkage

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        return _whitened(self.scaled(features), self.directions) / self.shrinkage


class Linear(Scoring):
    def __init__(self, scaler: Scaler, weights: np.ndarray, intercept: float) -> None:
        super().__init__(scaler, weights=weights)
        self.intercept = intercept

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        return (self.scaled(features) * self.weights).sum(dim=1) + self.intercept


class KernelSum(Scoring):
    def __init__(self, scaler: Scaler, centres: np.ndarray, weights: np.ndarray, width: float) -> None:
        super().__init__(scaler, centres=centres, weights=weights)
        self.width = width

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        kernel = (-_squared_distances(self.scaled(features), self.centres) / self.width).exp()
        return -(kernel * self.weights).sum(dim=1)


class NearestRows(Scoring):
    def __init__(self, scaler: Scaler, rows: np.ndarray, count: int) -> None:
        super().__init__(scaler, rows=rows)
        self.count = count

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features)
        distances = _nearest(rows, self.rows, self.count + 1).values
        is_itself = distances[:, :1] <= 20 * torch.finfo(rows.dtype).eps * _squared_norms(rows)[:, None]
        return torch.where(is_itself, distances[:, 1:], distances[:, :-1]).sqrt().mean(dim=1)


class LocalOutlier(Scoring):
    """`distances` and `neighbours` are each training row's nearest others."""

    def __init__(self, scaler: Scaler, rows: np.ndarray, distances: np.ndarray, neighbours: np.ndarray) -> None:
        radii = distances[:, -1]
        densities = 1 / (np.maximum(distances, radii[neighbours]).mean(axis=1) + 1e-10)
        super().__init__(scaler, rows=rows, radii=radii, densities=densities)
        self.count = neighbours.shape[1]

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        distances, nearest = _nearest(self.scaled(features), self.rows, self.count)
        reach = torch.maximum(distances.sqrt(), self.radii[nearest]).mean(dim=1) + 1e-10
        return self.densities[nearest].mean(dim=1) * reach


class Forest(Scoring):
    """scikit-learn's isolation forest, as one table of all its trees' nodes. A leaf leads to itself."""

    def __init__(self, scaler: Scaler, forest: Any) -> None:
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])

        def children(side: str) -> np.ndarray:
            parts = [
                np.where(getattr(tree, side) < 0, np.arange(tree.node_count), getattr(tree, side)) for tree in trees
            ]
            return np.concatenate([part + root for part, root in zip(parts, roots, strict=True)])

        lengths = [tree.compute_node_depths() - 1 + _usual_depth(tree.n_node_samples) for tree in trees]
        super().__init__(
            scaler,
            roots=roots,
            left=children("children_left"),
            right=children("children_right"),
            feature=np.concatenate([tree.feature.clip(0) for tree in trees]),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            length=np.concatenate(lengths) / _usual_depth(np.array(forest.max_samples_)),
        )
        self.depth = max(tree.max_depth for tree in trees)

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features)
        nodes = self.roots.expand(rows.shape[0], -1)
        for _ in range(self.depth):
            goes_left = rows.gather(1, self.feature[nodes]) <= self.threshold[nodes]
            nodes = torch.where(goes_left, self.left[nodes], self.right[nodes])
        return (-np.log(2) * self.length[nodes].mean(dim=1)).exp()


class WeightedSum(Scoring):
    def __init__(self, scaler: Scaler, members: Sequence[Scoring], logged: np.ndarray, **arrays: np.ndarray) -> None:
        super().__init__(scaler, **arrays)
        self.members, self.logged = nn.ModuleList(members), logged.tolist()

    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        parts = [member(features) for member in self.members]
        parts = [_log(part.clamp_min(0)) if logged else part for part, logged in zip(parts, self.logged, strict=True)]
        return ((torch.stack(parts, dim=1) - self.centres) / self.spreads * self.weights).sum(dim=1)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.int64 if array.dtype.kind == "i" else torch.float32)


def _log(values: torch.Tensor) -> torch.Tensor:
    return (values + blend.FLOOR).log()


def _squared_norms(rows: torch.Tensor) -> torch.Tensor:
    return rows.square().sum(dim=1)


def _squared_distances(rows: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    return (_squared_norms(rows)[:, None] + _squared_norms(others) - 2 * rows @ others.T).clamp_min(0)


def _nearest(rows: torch.Tensor, references: torch.Tensor, count: int) -> Any:
    return _squared_distances(rows, references).topk(min(count, len(references)), largest=False)


def _whitened(rows: torch.Tensor, directions: torch.Tensor) -> torch.Tensor:
    return (_squared_norms(rows) - _squared_norms(rows @ directions)).clamp_min(0)


def _usual_depth(samples: np.ndarray) -> np.ndarray:
    """Of a search that fails in a binary tree of this many rows."""
    many = 2 * (np.log(np.maximum(samples - 1, 1)) + np.euler_gamma) - 2 * (samples - 1) / samples
    return np.where(samples > 2, many, samples - 1)


class NearestPrototype(Scoring):
    def strangeness(self, features: torch.Tensor) -> torch.Tensor:
        rows = self.scaled(features) @ self.projection
        closeness = rows @ self.prototypes.T - _squared_norms(self.prototypes) / 2
        return _squared_norms(rows - self.prototypes[closeness.argmax(dim=1)])
