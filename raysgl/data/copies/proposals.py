"""Pairs that are worth a look: nearest neighbours, exact among few rows and approximate among many."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.fft import dctn

from raysgl.data.copies.approximate import Describe, Search, approximate_search
from raysgl.numerics import blocks, squared_distances, unit_rows

EXACT_PAIRS = 2 * 10**7  # up to this many products of a query and a row, all are made
FEW_ROWS = 4000
SPECTRUM = 8
ORDINARY_RANK = 10  # the neighbour that a nearer one must stand out from
ALWAYS_NEAR = 0.05  # of the rows' variance. It keeps large groups, whose ordinary neighbours are copies too


@dataclass(frozen=True)
class Wanted:
    count: int  # of each query's neighbours
    ratio: float  # among many rows, the most that a squared distance may be of the ordinary one (Lowe's ratio test)


def nearest_pairs(describe: Describe, queries: np.ndarray, among: np.ndarray, wanted: Wanted) -> np.ndarray:
    """Each query with its nearest others, as rows of two positions, the lower first."""
    is_exact = len(queries) * len(among) <= EXACT_PAIRS or len(among) < FEW_ROWS
    is_large = len(among) ** 2 > EXACT_PAIRS  # whatever the queries, so that an update proposes as a first run would
    variance = describe(among[:: len(among) // 2000 + 1]).var(axis=0, dtype=float).sum() if is_large else np.inf
    pairs = [np.empty((0, 2), dtype=int)]
    with (_exact_search if is_exact else approximate_search)(describe, among) as search:
        for part in blocks(queries, 8192):
            distances, found = search(describe(part), min(ORDINARY_RANK + 1, len(among)))
            limits = np.maximum(wanted.ratio * distances[:, -1:], ALWAYS_NEAR * variance)
            rows, ranks = np.nonzero(((found >= 0) & (distances <= limits))[:, : wanted.count + 1])
            pairs.append(np.column_stack([part[rows], among[found[rows, ranks]]]))
    ordered = np.sort(np.concatenate(pairs), axis=1)
    return np.unique(ordered[ordered[:, 0] != ordered[:, 1]], axis=0)


def spectra(sketches: np.ndarray) -> np.ndarray:
    """The strength of the lowest frequencies, which mirroring and turning by right angles leave as they are."""
    strength = np.abs(dctn(sketches.astype(np.float32), axes=(1, 2))[:, :SPECTRUM, :SPECTRUM])
    strength *= np.hypot(*np.ogrid[:SPECTRUM, :SPECTRUM]).astype(np.float32)
    across, down = (
        strength[:, rows, columns] for rows, columns in (np.triu_indices(SPECTRUM), np.triu_indices(SPECTRUM)[::-1])
    )
    return unit_rows(np.hstack([np.maximum(across, down), np.minimum(across, down)]))


@contextmanager
def _exact_search(describe: Describe, rows: np.ndarray) -> Iterator[Search]:
    references = describe(rows)
    centre = references.mean(axis=0)  # far from zero, float32 would lose the distances
    references = references - centre

    def search(queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        distances = squared_distances(queries - centre, references)
        found = np.stack([np.argpartition(row, range(count))[:count].copy() for row in distances])
        return np.take_along_axis(distances, found, axis=1), found

    yield search
