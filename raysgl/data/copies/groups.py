"""From verified pairs to groups. Groups never chain: each member is verified against its representative."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from raysgl.data.copies.comparison import SAME, Relation

Pair = tuple[int, int]  # the lower position first
ROUNDS = 3


class Relations(dict[Pair, Relation]):
    def between(self, first: int, second: int) -> Relation:
        if first < second:
            return self.get((first, second), Relation.NONE)
        return self.get((second, first), Relation.NONE).reversed()

    def having(self, flags: Relation) -> list[Pair]:
        return [pair for pair, relation in self.items() if relation & flags]


def components(pairs: Iterable[Pair], count: int) -> np.ndarray:
    first, second = np.array(list(pairs), dtype=int).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)), directed=False)[1]


def group_copies(relations: Relations, rank: np.ndarray, verify: Callable[[np.ndarray], None]) -> np.ndarray:
    """Each picture's representative. `rank` is lowest for the best, and `verify` adds pairs to `relations`."""
    representative = np.arange(len(rank))
    settled: set[int] = set()
    for _ in range(ROUNDS):
        links = [
            pair
            for pair in relations.having(Relation.SECOND_IN_FIRST | Relation.FIRST_IN_SECOND)
            if settled.isdisjoint(pair)
        ]
        chained = _chained(links, relations, rank)
        verify(
            np.array([sorted((best, other)) for best, *others in chained for other in others], dtype=int).reshape(-1, 2)
        )
        for best, *others in chained:
            copies = [other for other in others if Relation.SECOND_IN_FIRST in relations.between(best, other)]
            representative[copies] = best
            settled.update([best, *copies])
    return representative


def _chained(links: list[Pair], relations: Relations, rank: np.ndarray) -> list[list[int]]:
    """The linked sets, each with its best first: one that is no crop of another."""
    crops = {
        first if Relation.FIRST_IN_SECOND in relations[first, second] else second
        for first, second in links
        if relations[first, second] != SAME
    }
    numbers = components(links, len(rank))
    sets = defaultdict(list)
    for picture in sorted(
        {picture for pair in links for picture in pair}, key=lambda picture: (picture in crops, rank[picture])
    ):
        sets[numbers[picture]].append(picture)
    return list(sets.values())
