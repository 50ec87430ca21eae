"""The rows that are judged, on the unit sphere."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysgl.data.dataset import allocate
from raysgl.numerics import blocks, lengths, unit_rows

MAX_WIDTH = 512  # wider rows are projected on their principal directions
SAMPLE = 4000
CHUNK = 8192


@dataclass
class Rows:
    """Each category's rows lie together, in random order."""

    directions: np.ndarray  # of length 1, so that a product is a cosine
    labels: np.ndarray
    unrelated: float  # the cosine of two rows that have nothing in common
    alike_sets: np.ndarray  # a number that a row shares with its look-alikes, which must not vouch for it

    @classmethod
    def prepare(
        cls,
        features: Callable[[np.ndarray], np.ndarray],
        members: list[np.ndarray],
        *,
        normalize: bool,
        alike_sets: np.ndarray | None = None,
    ) -> "Rows":
        """`features` gives the rows at some positions, and `members` has each category's positions."""
        positions = np.concatenate(members)
        sample = features(positions[:: -(-len(positions) // SAMPLE)])
        to_sphere = unit_rows if normalize else _lifting(sample)
        sample = to_sphere(sample)
        shuffled = np.random.default_rng(0).permuted(sample, axis=1)
        unrelated = float(np.median(np.einsum("ij,ij->i", sample, shuffled)))
        basis = _principal_directions(sample) if sample.shape[1] > MAX_WIDTH else None

        directions = allocate(len(positions), sample.shape[1] if basis is None else basis.shape[1])
        for part in blocks(np.arange(len(positions)), CHUNK):
            rows = to_sphere(features(positions[part]))
            directions[part] = rows if basis is None else unit_rows(rows @ basis)
        labels = np.repeat(np.arange(len(members)), [len(group) for group in members])
        return cls(
            directions, labels, unrelated, np.arange(len(labels)) if alike_sets is None else alike_sets[positions]
        )

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    @property
    def category_count(self) -> int:
        return len(self.sizes)

    @cached_property
    def slices(self) -> list[slice]:
        ends = np.cumsum(self.sizes).tolist()
        return [slice(end - size, end) for end, size in zip(ends, self.sizes.tolist(), strict=True)]

    @cached_property
    def rank(self) -> np.ndarray:
        """Each row's place within its category."""
        return np.concatenate([np.arange(size) for size in self.sizes])

    @cached_property
    def first_of_shot(self) -> np.ndarray:
        return first_alike(self.alike_sets)

    @cached_property
    def centres(self) -> np.ndarray:
        """Each category's mean direction."""
        return unit_rows(self._means)

    @cached_property
    def _means(self) -> np.ndarray:
        return np.array([self.directions[part][:SAMPLE].mean(axis=0) for part in self.slices])

    @cached_property
    def _mean(self) -> np.ndarray:
        """Of the categories' means: one huge category must not be the origin."""
        return self._means.mean(axis=0)

    def centred(self, rows: np.ndarray) -> np.ndarray:
        """Without what all rows share, and of length 1 again. Classifiers see these."""
        return unit_rows(self.directions[rows] - self._mean)

    def sample(self, most: int) -> np.ndarray:
        """At most this many rows, none of which look alike, and as evenly over the categories as their sizes allow."""
        firsts = np.flatnonzero(self.first_of_shot == np.arange(len(self)))
        return np.sort(firsts[np.argsort(self.rank[firsts], kind="stable")[:most]])


def first_alike(alike_sets: np.ndarray) -> np.ndarray:
    """For each row, the first of its look-alikes."""
    _, firsts, numbers = np.unique(alike_sets, return_index=True, return_inverse=True)
    return firsts[numbers]


def _lifting(sample: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For rows whose length matters. One more coordinate makes the cosine fall with their distance."""
    centre = np.median(sample, axis=0)
    height = max(float(np.median(lengths(sample - centre))), 1e-20)

    def lift(rows: np.ndarray) -> np.ndarray:
        lifted = np.column_stack([(rows.astype(np.float64) - centre) / height, np.full(len(rows), 2.0)])
        return unit_rows(lifted).astype(np.float32)

    return lift


def _principal_directions(sample: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd  # slow to import, and only wide rows need it

    _, _, directions = randomized_svd(sample, min(MAX_WIDTH, len(sample)), n_iter=1, random_state=0)
    return directions.T
