"""Pairs that are worth a look: nearest neighbours, by FAISS."""

from collections.abc import Callable
from dataclasses import dataclass

import faiss
import numpy as np
from scipy.fft import dctn

from raysgl.numerics import blocks, unit_rows

EXACT_PAIRS = 2 * 10**7  # up to this many products of a query and a row, all are made
ROWS_IN_A_CELL, CELLS_SEARCHED = 100, 6
WIDTH = 64  # a large index holds the rows' principal directions
SPECTRUM = 8
ORDINARY_RANK = 10  # the neighbour that a nearer one must stand out from
ALWAYS_NEAR = 0.05  # of the rows' variance. It keeps large groups, whose ordinary neighbours are copies too

Describe = Callable[[np.ndarray], np.ndarray]  # from positions to their rows


@dataclass(frozen=True)
class Wanted:
    count: int  # of each query's neighbours
    ratio: float  # among many rows, the most that a squared distance may be of the ordinary one (Lowe's ratio test)


def nearest_pairs(describe: Describe, queries: np.ndarray, among: np.ndarray, wanted: Wanted) -> np.ndarray:
    """Each query with its nearest others, as rows of two positions, the lower first."""
    index = _index(describe, among, exact=len(queries) * len(among) <= EXACT_PAIRS)
    is_large = len(among) ** 2 > EXACT_PAIRS  # whatever the queries, so that an update proposes as a first run would
    variance = describe(among[:: len(among) // 2000 + 1]).var(axis=0).sum() if is_large else np.inf
    pairs = [np.empty((0, 2), dtype=int)]
    for part in blocks(queries, 8192):
        distances, found = index.search(np.ascontiguousarray(describe(part), np.float32), ORDINARY_RANK + 1)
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


def _index(describe: Describe, rows: np.ndarray, *, exact: bool) -> "faiss.Index":
    width = describe(rows[:1]).shape[1]
    if exact or len(rows) < 40 * ROWS_IN_A_CELL:
        index = faiss.IndexFlatL2(width)
    else:
        cells = len(rows) // ROWS_IN_A_CELL
        projection = f"PCA{WIDTH}," if width > 2 * WIDTH else ""
        index = faiss.index_factory(width, f"{projection}IVF{cells}{'_HNSW16' * (cells > 2000)},SQfp16")
        inverted = faiss.extract_index_ivf(index)
        inverted.nprobe, inverted.cp.niter, inverted.cp.min_points_per_centroid = CELLS_SEARCHED, 4, 1
        index.train(np.ascontiguousarray(describe(rows[:: max(1, len(rows) // max(10 * cells, 4000))]), np.float32))
    for part in blocks(rows, 8192):
        index.add(np.ascontiguousarray(describe(part), np.float32))
    return index
