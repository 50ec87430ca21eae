"""A map of all categories at once: a space that tells them apart, and each one's centre in it.

Comparing every category's models with every other's images would be quadratic. The map costs one matrix
product, and says which few categories are worth a closer comparison.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from raysgl.detectors.scaling import Whitener
from raysgl.numerics import squared_norms, unit_rows

CORE = 0.7
WHITENING_ROWS = 4000
AT_HOME = 0.4  # a row is at home in a category from this share of the usual similarity on


def core_rows(rows: np.ndarray, share: float = CORE) -> np.ndarray:
    """A mask of the rows nearest the centre. The centre is taken again from those, until a second cluster lets go."""
    keep = np.ones(len(rows), dtype=bool)
    for part in (0.5, 0.5, 0.5, share):
        distance = squared_norms(rows - rows[keep].mean(axis=0))
        keep = distance <= np.quantile(distance, part)
    return keep


@dataclass
class Atlas:
    mean: np.ndarray
    directions: np.ndarray  # those in which categories vary within themselves, which are played down
    centres: np.ndarray
    usual: np.ndarray  # the median similarity of each category's rows to its centre

    @classmethod
    def fit(cls, categories: Iterable[np.ndarray], count: int) -> "Atlas":
        """`categories` gives a random sample of each category's rows. Only a few rows of each are held."""
        means, cores, spreads, probes = [], [], [], []
        for rows in categories:
            core = core_rows(rows, 0.8)
            means.append(rows.mean(axis=0))
            cores.append(rows[core].mean(axis=0))
            spreads.append(rows[core][: -(-WHITENING_ROWS // count)] - cores[-1])
            probes.append(rows[:25].copy())
        # Whitener shortens squared lengths by a share 1 - s² along a direction; this shortens the rows to match.
        directions = Whitener.fit(np.concatenate(spreads), ridge=8, rank=256).directions
        strength = np.minimum(squared_norms(directions.T), 1)
        directions = directions * np.sqrt((1 - np.sqrt(1 - strength)) / np.maximum(strength, 1e-12))
        atlas = cls(np.mean(means, axis=0), directions, np.empty(0), np.empty(0))
        atlas.centres = atlas.place(np.stack(cores))
        atlas.usual = np.array(
            [np.median(atlas.place(rows) @ c) for rows, c in zip(probes, atlas.centres, strict=True)]
        )
        return atlas

    def place(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - self.mean
        return unit_rows(centred - (centred @ self.directions) @ self.directions.T)

    def nearest_other(self, rows: np.ndarray, own: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest other category, and whether the row would be at home there."""
        similarity = self.place(rows) @ self.centres.T
        at_own = similarity[:, own].copy()
        similarity[:, own] = -np.inf
        best, at_best = similarity.argmax(axis=1), similarity.max(axis=1)
        return best, (at_best > at_own) & (at_best > AT_HOME * self.usual[best])
