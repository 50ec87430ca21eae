"""Whether each box shows its class, by classifiers that never saw its picture."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import inv
from scipy.sparse import csr_array

from raysgl.cleaning.checks.belonging.discriminant import Discriminant
from raysgl.cleaning.checks.belonging.kernel_ridge import ANCHORS, RIDGE
from raysgl.cleaning.checks.belonging.misfiling import find_misfiling
from raysgl.cleaning.checks.belonging.rows import Rows
from raysgl.numerics import blocks, unit_rows

LEAST_BOXES, LEAST_SETS = 8, 3  # in a class that is judged
SHAPE_WEIGHT, TOKEN_WEIGHT = 0.5, 1.0


@dataclass(frozen=True)
class ClassVerdicts:
    probability: np.ndarray  # that the class is wrong; NaN if it is not judged
    alternative: np.ndarray  # the likeliest other class


def box_features(crops: np.ndarray, tokens: np.ndarray | None, shares: np.ndarray) -> np.ndarray:
    """What a box shows, what its place in the picture shows, and its shape, side by side."""
    sides = np.log((shares[:, 2:] - shares[:, :2]).clip(1e-3))
    parts = [_centred(crops), SHAPE_WEIGHT * (sides - sides.mean(axis=0)) / max(sides.std(), 0.1)]
    if tokens is not None:
        parts.append(TOKEN_WEIGHT * _centred(tokens))
    return np.hstack(parts, dtype=np.float32)


def judge_classes(
    features: np.ndarray, labels: np.ndarray, sets: np.ndarray, rng: np.random.Generator
) -> ClassVerdicts:
    """Boxes with one number in `sets` never vouch for each other."""
    verdicts = ClassVerdicts(np.full(len(labels), np.nan), labels.copy())
    members = [
        rng.permutation(positions)
        for positions in pd.Series(labels).groupby(labels).indices.values()
        if len(positions) >= LEAST_BOXES and len(np.unique(sets[positions])) >= LEAST_SETS
    ]
    if len(members) < 2:
        return verdicts
    rows = Rows.prepare(features.__getitem__, members, normalize=True, alike_sets=sets)
    misfiling = find_misfiling(rows, Discriminant(rows), RidgeBySets(rows))
    positions, judged = np.concatenate(members), np.array([labels[own[0]] for own in members])
    verdicts.probability[positions] = misfiling.odds / (1 + misfiling.odds)
    verdicts.alternative[positions] = judged[misfiling.alternative]
    return verdicts


class RidgeBySets:
    """Kernel ridge regression, which learns from many rows of a set, and predicts each as if its set were left out."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._anchors = np.argsort(rows.rank, kind="stable")[:ANCHORS]
        self._anchor_rows = rows.centred(self._anchors)
        self._inverse = inv(self._kernel(self._anchors) + RIDGE * np.eye(len(self._anchors), dtype=np.float32))

    def scores(self, memberships: csr_array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        sets = self._rows.alike_sets
        weights = self._inverse @ memberships[self._anchors].toarray()
        anchors_of = pd.Series(self._anchors).groupby(sets[self._anchors]).indices
        for part in blocks(np.argsort(sets, kind="stable"), 1024):
            kernel = self._kernel(part)
            predictions = kernel @ weights
            for number, own in pd.Series(part).groupby(sets[part]).indices.items():
                if (left_out := anchors_of.get(number)) is not None:
                    influence = self._inverse[left_out]
                    residuals = np.linalg.solve(influence[:, left_out], weights[left_out])
                    predictions[own] -= kernel[own] @ influence.T @ residuals
            yield part, predictions

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        return np.exp(2 * (self._rows.centred(rows) @ self._anchor_rows.T - 1))


def _centred(features: np.ndarray) -> np.ndarray:
    directions = unit_rows(features.astype(np.float32))
    return unit_rows(directions - directions.mean(axis=0))
