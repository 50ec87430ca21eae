"""Kernel ridge regression on the categories, whose leave-one-out predictions have a closed form."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from raysgl.cleaning.checks.belonging.rows import Rows
from raysgl.numerics import blocks

ANCHORS = 3000  # it learns from this many rows at most, and predicts the rest
MIN_ANCHORS_EACH = 8
RIDGE = 0.25


class KernelRidge:
    """The kernel is exp(−‖x − y‖²)."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._anchors = rows.sample(ANCHORS)
        self._anchor_rows = rows.centred(self._anchors)
        kernel = self._kernel(self._anchor_rows)
        kernel[np.diag_indices_from(kernel)] += RIDGE
        factor, _ = lapack.spotrf(kernel.T, lower=True, overwrite_a=True)
        self._root, _ = lapack.strtri(factor, lower=True, overwrite_c=True)  # the inverse is rootᵀ·root

    @staticmethod
    def suits(rows: Rows) -> bool:
        return rows.category_count * MIN_ANCHORS_EACH <= ANCHORS

    def scores(self, memberships: csr_array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows at a time, and their predicted memberships."""
        targets = memberships[self._anchors].toarray()
        weights = self._root.T @ (self._root @ targets)
        diagonal = np.einsum("ij,ij->j", self._root, self._root)
        yield self._anchors, targets - weights / diagonal[:, None]
        for part in blocks(np.setdiff1d(np.arange(len(self._rows)), self._anchors), 512):
            kernel = self._kernel(self._rows.centred(part))
            predictions = kernel @ weights
            # A look-alike of an anchor is predicted as if that anchor were not there.
            alike = np.flatnonzero(np.isin(self._rows.first_of_shot[part], self._anchors))
            if len(alike):
                anchors = np.searchsorted(self._anchors, self._rows.first_of_shot[part[alike]])
                influence = np.einsum("ij,ji->i", kernel[alike] @ self._root.T, self._root[:, anchors])
                predictions[alike] -= (influence / diagonal[anchors])[:, None] * weights[anchors]
            yield part, predictions

    def _kernel(self, centred: np.ndarray) -> np.ndarray:
        exponent = centred @ self._anchor_rows.T
        exponent -= 1
        exponent *= 2
        return np.exp(exponent, out=exponent)
