"""Linear discriminant analysis with a cosine score. No row is scored by a model that learned from it."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csr_array

from raysgl.cleaning.checks.belonging.rows import CHUNK, Rows
from raysgl.numerics import blocks, unit_rows

FOLDS = 10


class Discriminant:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        folds = rows.first_of_shot % FOLDS
        self._folds = [blocks(np.flatnonzero(folds == fold), CHUNK) for fold in np.unique(folds)]
        self._moments = [sum(map(self._moment, parts)) for parts in self._folds]

    def scores(self, memberships: csr_array, shrinkage: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows at a time, and their cosines to every category's mean after whitening.

        `memberships` has each row's weight in each category. `shrinkage` pulls the covariance towards a sphere.
        """
        sums = [sum(memberships[part].T @ self._rows.centred(part) for part in parts) for parts in self._folds]
        counts = [sum(memberships[part].sum(axis=0) for part in parts) for parts in self._folds]
        all_sums, all_counts, all_moments = sum(sums), sum(counts), sum(self._moments)
        means, scatters = [], []
        for fold in range(len(self._folds)):
            count = np.maximum(all_counts - counts[fold], 1e-3)[:, None]
            means.append((all_sums - sums[fold]) / count)
            scatters.append(all_moments - self._moments[fold] - means[fold].T @ (count * means[fold]))
        # All in a row: SciPy and NumPy each have their own threads, which spin against each other if they take turns.
        whitenings = [_whitening(scatter, shrinkage) for scatter in scatters]
        for parts, fold_means, whiten in zip(self._folds, means, whitenings, strict=True):
            centres = unit_rows(fold_means @ whiten)
            for part in parts:
                yield part, unit_rows(self._rows.centred(part) @ whiten) @ centres.T

    def _moment(self, part: np.ndarray) -> np.ndarray:
        centred = self._rows.centred(part)
        return centred.T @ centred


def _whitening(scatter: np.ndarray, shrinkage: float) -> np.ndarray:
    identity = np.eye(len(scatter), dtype=np.float32)
    variance = max(float(np.trace(scatter)) / len(scatter), 1e-4)
    factor = cholesky((1 - shrinkage) * scatter + shrinkage * variance * identity, check_finite=False)
    return solve_triangular(factor, identity, check_finite=False)
