"""Approximate nearest neighbours, by FAISS in a process of its own.

On a Mac, FAISS and torch each bring their own OpenMP, and a process that loads both is aborted.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from raysgl.numerics import blocks

ROWS_IN_A_CELL, CELLS_SEARCHED = 100, 6
WIDTH = 64  # wider rows are indexed by their principal directions

Describe = Callable[[np.ndarray], np.ndarray]  # from positions to their rows
Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]  # to squared distances, and places in the index

_index: Any = None  # only in that process


@contextmanager
def approximate_search(describe: Describe, rows: np.ndarray) -> Iterator[Search]:
    cells = len(rows) // ROWS_IN_A_CELL
    sample = describe(rows[:: max(1, len(rows) // max(10 * cells, 4000))])
    centre = sample.mean(axis=0, dtype=float)
    spread = float(np.sqrt(sample.var(axis=0, dtype=float).sum())) or 1.0

    def scaled(values: np.ndarray) -> np.ndarray:
        """The index holds float16, which ends near 65,000."""
        return ((values - centre) / spread).astype(np.float32)

    def search(queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        distances, found = process.submit(_search, scaled(queries), count).result()
        return distances.astype(float) * spread**2, found

    with ProcessPoolExecutor(1) as process:
        process.submit(_train, scaled(sample), cells).result()
        for part in blocks(rows, 8192):
            process.submit(_add, scaled(describe(part))).result()
        yield search


def _train(sample: np.ndarray, cells: int) -> None:
    import faiss

    global _index
    projection = f"PCA{WIDTH}," if sample.shape[1] > 2 * WIDTH else ""
    graph = "_HNSW16" if cells > 2000 else ""
    _index = faiss.index_factory(sample.shape[1], f"{projection}IVF{cells}{graph},SQfp16")
    inverted = faiss.extract_index_ivf(_index)
    inverted.nprobe, inverted.cp.niter, inverted.cp.min_points_per_centroid = CELLS_SEARCHED, 4, 1
    _index.train(sample)


def _add(rows: np.ndarray) -> None:
    _index.add(rows)


def _search(queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return _index.search(queries, count)
