"""Groups of copies: the same bytes, or the same picture resized or recompressed.

Random hyperplanes propose pairs, so the work grows with the images and not with their square.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from raysgl.checks.base import Check, Inspection
from raysgl.checks.findings import Findings, Kind, Report
from raysgl.data.dataset import Dataset
from raysgl.data.images import SIGNATURE_SIDE
from raysgl.numerics import EMBEDDING_WIDTH, lengths, unit_rows

TABLES, BITS, WINDOW = 16, 24, 6
CORRELATION = 0.985  # of the tiny grey pictures
DIFFERENCE = 2.5  # their root-mean-square difference, of 255
COLOUR, SHAPE = 5, 3  # the signature's units; 3 in shape is 7% of the aspect ratio
EDGES = 0.96  # correlation of their gradients, which plain backgrounds cannot lift
VECTOR_DISTANCE = 0.1  # without pixels: as a share of the usual distance to a category's centre
_BLOCK = 8192
_GREY = SIGNATURE_SIDE**2

COPY = Kind(
    "copy", "The same picture as another, which is the one to keep", "It is a copy of {related}.", reason="a copy"
)


class CopyCheck(Check):
    kinds = (COPY,)

    def run(self, inspection: Inspection) -> Report:
        representatives = find_copies(inspection.dataset)
        copies = np.flatnonzero(representatives != np.arange(len(representatives)))
        return Report([Findings(COPY, copies, other=representatives[copies])])


def representatives(inspection: Inspection) -> np.ndarray:
    """For each readable image, the position of the one that stands for its group of copies."""
    groups = np.arange(len(inspection.readable))
    for findings in inspection.report_of(CopyCheck).findings:
        if findings.kind == COPY:
            groups[findings.images] = findings.other
    return groups


def find_copies(dataset: Dataset) -> np.ndarray:
    """For each row of the table, the position of the largest image in its group: its own, if it has no copy."""
    table = dataset.table
    index, count = table.index.to_numpy(), len(table)
    _, firsts, contents = np.unique(pd.factorize(table["content"])[0], return_index=True, return_inverse=True)
    pairs = [np.stack([np.arange(count), firsts[contents]])]
    describe, alike = _by_pixels(dataset.signatures) if dataset.signatures is not None else _by_features(dataset)
    if (
        dataset.signatures is not None or dataset.width >= EMBEDDING_WIDTH
    ):  # in a few dimensions, near points are not copies
        for proposed in _proposals(describe, index[firsts]):
            a, b = firsts[proposed]
            pairs.append(np.stack([a, b])[:, alike(index[a], index[b])])
    a, b = np.concatenate(pairs, axis=1)
    _, groups = connected_components(coo_array((np.ones(len(a), dtype=bool), (a, b)), (count, count)), directed=False)
    sizes = [-table[column].to_numpy() for column in ("size", "pixels") if column in table]
    order = np.lexsort([*sizes, groups])
    return order[np.unique(groups[order], return_index=True)[1]][groups]


Describe = Callable[[np.ndarray], np.ndarray]
Alike = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _by_pixels(signatures: np.ndarray) -> tuple[Describe, Alike]:
    def describe(rows: np.ndarray) -> np.ndarray:
        grey = signatures[rows, :_GREY].astype(np.float32)
        return grey - grey.mean(axis=1, keepdims=True)

    def edges(grey: np.ndarray) -> np.ndarray:
        square = grey.reshape(len(grey), SIGNATURE_SIDE, SIGNATURE_SIDE)
        return np.concatenate(
            [np.diff(square, axis=axis).reshape(len(grey), _GREY - SIGNATURE_SIDE) for axis in (1, 2)], axis=1
        )

    def alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        one, other = describe(a), describe(b)
        rest = np.abs(signatures[a, _GREY:].astype(int) - signatures[b, _GREY:])
        same = (
            (rest[:, :3].max(axis=1) <= COLOUR)
            & (rest[:, 3] <= SHAPE)
            & (lengths(one - other) <= DIFFERENCE * SIGNATURE_SIDE)
        )
        return same & (_cosines(one, other) >= CORRELATION) & (_cosines(edges(one), edges(other)) >= EDGES)

    return describe, alike


def _by_features(dataset: Dataset) -> tuple[Describe, Alike]:
    mean = sum(chunk.sum(axis=0, dtype=np.float64) for chunk in dataset.chunks()) / len(dataset.table)
    # Tight categories far apart would pass for copies by the overall spread, so the spread within them is used.
    spreads = [
        np.median(lengths(rows - rows.mean(axis=0)))
        for rows in (dataset.take(r[:50]) for r in dataset.by_category().values())
    ]
    limit = VECTOR_DISTANCE * np.median(spreads)

    def describe(rows: np.ndarray) -> np.ndarray:
        return dataset.take(rows) - np.asarray(mean, np.float32)

    return describe, lambda a, b: lengths(dataset.take(a) - dataset.take(b)) <= limit


def _cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", unit_rows(a), unit_rows(b))


def _proposals(describe: Describe, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Blocks of pairs of positions in `rows`: neighbours in the order of some table's code, whose bits mostly agree."""
    planes = np.random.default_rng(0).standard_normal((describe(rows[:1]).shape[1], TABLES * BITS), dtype=np.float32)
    bits = np.concatenate(
        [np.packbits(describe(rows[i : i + _BLOCK]) @ planes > 0, axis=1) for i in range(0, len(rows), _BLOCK)]
    )
    words, found = bits.view(np.uint64), [np.empty(0, dtype=np.int64)]
    for table in range(TABLES):
        code = np.roll(bits, -table * BITS // 8, axis=1)[:, :8].copy().view(">u8")[:, 0]
        order = np.argsort(code, kind="stable")
        ranked = words[order]
        for step in range(1, WINDOW + 1):
            near = np.bitwise_count(ranked[step:] ^ ranked[:-step]).sum(axis=1) <= TABLES * BITS // 8
            a, b = order[step:][near], order[:-step][near]
            found.append(np.minimum(a, b) * len(rows) + np.maximum(a, b))
    pairs = np.unique(np.concatenate(found))
    for start in range(0, len(pairs), _BLOCK):
        yield np.stack(np.divmod(pairs[start : start + _BLOCK], len(rows)))
