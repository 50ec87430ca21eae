"""The evidence against each image of one category. No image is judged by a model that trained on it.

Every signal is also taken for a sample of other categories' images, as if they had been misfiled here.
That shows what an outlier scores. Higher is stranger throughout.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import lapack

from raysgl.checks.atlas import Atlas, core_rows
from raysgl.detectors.base import FOLDS, learn_only
from raysgl.detectors.registry import create
from raysgl.numerics import blocks, gaussian_kernel, robust_spread, squared_norms
from raysgl.scoring.odds import Scale

ANCHORS = 1000  # of a larger category, this many images are learned from
NEIGHBOURS = 10
WEIGHTS = {"autoencoder": 1.0, "near": 0.5, "neighbours": 1.5, "votes": 2.5}
WEIGHTS_ALONE = {"autoencoder": 1.0, "near": 1.0, "centre": 0.5}
LIFT = 0.55
DOUBTED = 0.5  # the vote of a row that the last pass left out
KEEP, LIMIT = 0.8, 2.0  # the second pass learns from at most this share, and from no row above this z-score


def standardise(values: np.ndarray, own: int) -> np.ndarray:
    """Robust z-scores, by the first `own` values. The rest are the strangers', which keep a tiny spread in check."""
    middle = np.median(values[:own])
    gap = abs(np.median(values[own:]) - middle) if len(values) > own else 0
    return (values - middle) / max(robust_spread(values[:own]), gap / min(own, 25), 1e-6)


def blend(signals: Mapping[str, np.ndarray], own: int) -> np.ndarray:
    weights = WEIGHTS if "votes" in signals else WEIGHTS_ALONE
    return standardise(np.sum([weights[name] * standardise(signals[name], own) for name in signals], axis=0), own)


def strangeness(
    rows: np.ndarray, strangers: np.ndarray, atlas: Atlas | None, settings: Mapping[str, Any]
) -> tuple[np.ndarray, Scale]:
    """The score of each row, and its scale. The rows must be in random order.

    Without an atlas the category is alone, and the strangers serve only to set the scale.
    """
    own, everyone = len(rows), np.concatenate([rows, strangers])
    anchors = rows[:ANCHORS]
    keep = core_rows(anchors)
    votes = _Votes(anchors, strangers) if atlas else None
    placed = atlas.place(everyone) if atlas else everyone
    rivals = _near(placed, np.arange(own, len(everyone))) if atlas else 0

    def without_autoencoder(keep: np.ndarray) -> dict[str, np.ndarray]:
        kept = np.flatnonzero(keep)
        near = _near(everyone, kept)
        if votes is None:
            return {"near": near, "centre": _from_centre(everyone, kept)}
        return {"near": near, "neighbours": _near(placed, kept) - rivals, "votes": votes.against(rows, keep)}

    first = blend(without_autoencoder(keep), own)[: len(anchors)]
    keep = first <= min(np.quantile(first, KEEP), LIMIT)
    signals = {**without_autoencoder(keep), "autoencoder": _cross_fitted(everyone, keep, settings)}
    scores = blend(signals, own)
    scale = Scale.fit(scores[:own], scores[own:], "clean", alone=atlas is None)
    z = scale.z(scores[:own])
    return (_lifted(z, np.exp(signals["near"])) if atlas else z), scale


def _lifted(z: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Raise the rows that are over half as far out as the strangers: outliers that are alike vote for each other."""
    own, usual = distance[: len(z)], np.median(distance[: len(z)])
    reach = (own - usual) / max(np.median(distance[len(z) :]) - usual, 4 * robust_spread(own), 1e-9)
    return 3 * np.sinh(np.arcsinh(z / 3) + LIFT * np.clip(reach - 0.5, 0, 1.5))


def _from_centre(rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    distance = squared_norms(rows - rows[kept].mean(axis=0))
    distance[kept] *= (len(kept) / max(len(kept) - 1, 1)) ** 2  # the distance to the centre of the others
    return np.log(distance + 1e-9)


def _near(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The log mean squared distance to the nearest of the `chosen` rows, itself aside."""
    references, k = rows[chosen], max(1, min(NEIGHBOURS, len(chosen) - 1))
    parts, start = [], 0
    for block in blocks(rows):
        distances = squared_norms(references) - 2 * (block @ references.T)
        inside = np.flatnonzero((chosen >= start) & (chosen < start + len(block)))
        distances[chosen[inside] - start, inside] = np.abs(distances).max()
        parts.append(np.partition(distances, k - 1, axis=1)[:, :k].mean(axis=1) + squared_norms(block))
        start += len(block)
    return np.log(np.maximum(np.concatenate(parts), 1e-9))


class _Votes:
    """Kernel ridge regression of "is filed here", whose leave-one-out predictions have a closed form."""

    def __init__(self, anchors: np.ndarray, strangers: np.ndarray) -> None:
        self.own = len(anchors)
        both = np.concatenate([anchors, strangers])
        self.mean = both.mean(axis=0)
        self.rows = both - self.mean
        self.width = max(float(squared_norms(self.rows).mean()), 1e-9)
        kernel = gaussian_kernel(self.rows, self.rows, self.width)
        kernel[np.diag_indices_from(kernel)] += 1
        factor, _ = lapack.spotrf(kernel.T, lower=True, overwrite_a=True)
        self.root, _ = lapack.strtri(factor, lower=True, overwrite_c=True)  # the inverse is rootᵀ·root

    def against(self, rows: np.ndarray, keep: np.ndarray) -> np.ndarray:
        labels = np.zeros(len(self.rows), np.float32)
        labels[: self.own] = np.where(keep, 1, DOUBTED)
        alpha = (self.root @ labels) @ self.root
        left_out = labels - alpha / squared_norms(self.root.T)
        rest = [gaussian_kernel(block - self.mean, self.rows, self.width) @ alpha for block in blocks(rows[self.own :])]
        return -np.concatenate([left_out[: self.own], *rest, left_out[self.own :]])


def _cross_fitted(rows: np.ndarray, keep: np.ndarray, settings: Mapping[str, Any]) -> np.ndarray:
    """Each row's score under an ADAE+ that trained on the kept rows of the other folds."""
    fold, kept = np.arange(len(rows)) % FOLDS, np.flatnonzero(keep)
    fold[kept] = np.arange(len(kept)) % FOLDS
    models = learn_only(create("adae-plus", settings), [rows[kept[fold[kept] != f]] for f in range(FOLDS)])
    scores = np.empty(len(rows))
    for f, model in enumerate(models):
        scores[fold == f] = -model.score_samples(rows[fold == f])
    return scores
