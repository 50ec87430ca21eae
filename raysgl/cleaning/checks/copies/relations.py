"""Which pictures are copies or look-alikes of which: proposed on the driver, and verified on the pool.

A picture is known by the first position that has its bytes.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.blank import BLANK, BlankCheck
from raysgl.compute.work import Shared, Task, result, task_parts
from raysgl.data.copies import alignment
from raysgl.data.copies.alignment import Match, match_sketches
from raysgl.data.copies.comparison import SAME, Relation, compare_files
from raysgl.data.copies.groups import Pair, Relations, group_copies
from raysgl.data.copies.proposals import Wanted, nearest_pairs, spectra
from raysgl.data.pixels.measures import sketches
from raysgl.features.cache import content_keys, joined_keys
from raysgl.numerics import EMBEDDING_WIDTH, blocks, lengths, unit_rows

BY_FEATURES, BY_SKETCH = Wanted(count=3, ratio=0.8), Wanted(count=1, ratio=0.6)
VERIFIED_EACH = 3  # of a picture's matches, the best are compared in full
VECTOR_DISTANCE = 0.1  # without pixels, a copy is this near, as a share of the usual distance to a category's centre
SEARCHES = 3
SKETCH_SECONDS, FILE_SECONDS = 0.0005, 0.02  # for a pair, on one core
MANY_PAIRS = 2048  # fewer get no progress bar
_JOURNAL_VERSION = 2  # whatever could change a pair's relation needs a new number
_KEY = 16  # letters of a content's hash, in the journal


@dataclass(frozen=True)
class Related:
    picture: np.ndarray  # for each readable image
    representative: np.ndarray  # for each readable image, the picture that stands for its group of copies
    relations: Relations


def find_related(inspection: Inspection) -> Related:
    return _Finder(inspection).find()


class _Finder:
    def __init__(self, inspection: Inspection) -> None:
        self.inspection, self.images = inspection, inspection.readable
        self.picture = self.images.reset_index().groupby("content")["index"].transform("first").to_numpy()
        is_blank = self.images.index.isin(inspection.report_of(BlankCheck).images_of(BLANK))
        self.pictures = np.flatnonzero((self.picture == self.images.index) & ~is_blank)
        self.keys = (
            pd.Series(self.pictures, self.images["content"].iloc[self.pictures].str[:_KEY]).groupby(level=0).first()
        )
        self.relations = Relations()

    def find(self) -> Related:
        order = np.lexsort([-self.images["size"], -self.images["pixels"]])
        rank = np.argsort(order)
        queries, among = self._recall(), self.pictures
        for _ in range(SEARCHES):
            self._verify(self._proposed(queries, among), best_only=True)
            representative = group_copies(self.relations, rank, self._verify)
            # A large group fills its members' nearest places, so its representative looks again without them.
            queries = np.flatnonzero(np.bincount(representative) > BY_FEATURES.count)
            among = self.pictures[representative[self.pictures] == self.pictures]
        self._remember()
        return Related(self.picture, representative[self.picture], self.relations)

    def _proposed(self, queries: np.ndarray, among: np.ndarray) -> np.ndarray:
        inspection, parts = self.inspection, [np.empty((0, 2), dtype=int)]
        if len(queries) and inspection.has_measures:
            parts.append(nearest_pairs(lambda rows: unit_rows(inspection.features(rows)), queries, among, BY_FEATURES))
            parts.append(nearest_pairs(lambda rows: spectra(self._sketches(rows)), queries, among, BY_SKETCH))
        elif len(queries) and inspection.dataset.width >= EMBEDDING_WIDTH:  # in a few dimensions, near is no copy
            parts.append(nearest_pairs(inspection.features, queries, among, BY_FEATURES))
        return np.unique(np.concatenate(parts), axis=0)

    def _verify(self, pairs: np.ndarray, *, best_only: bool = False) -> None:
        if self.relations:
            pairs = pairs[np.array([tuple(pair) not in self.relations for pair in pairs.tolist()], dtype=bool)]
        if not self.inspection.has_measures:
            self.relations.update(dict.fromkeys(self._near_vectors(pairs), SAME))
            return
        matches = self._matches(self._without_known_mismatches(pairs))
        matches = _best_of_each(matches) if best_only else matches
        if not self.inspection.has_files:  # a sketch cannot show that nothing differs
            self.relations.update(dict.fromkeys(matches, Relation.ALIKE))
            return
        tasks = []
        for part in task_parts(np.array(sorted(matches), dtype=int), FILE_SECONDS):
            keys = list(map(tuple, part.tolist()))
            locations = [self.inspection.locations(side) for side in part.T]
            files = list(zip(*locations, (matches[key].warp for key in keys), strict=True))
            tasks.append(
                Task(keys, compare_files, (files, self.inspection.dataset.decoding), seconds=FILE_SECONDS * len(keys))
            )
        for keys, outcome in self.inspection.pool.map(tasks):
            self.relations.update(zip(keys, result(outcome, "Comparing pictures"), strict=True))

    def _matches(self, pairs: np.ndarray) -> dict[Pair, Match]:
        tasks = [
            Task(
                part,
                match_sketches,
                tuple(Shared(partial(self._sketches, side)) for side in part.T),
                seconds=SKETCH_SECONDS * len(part),
            )
            for part in task_parts(pairs, SKETCH_SECONDS)
        ]
        matches: dict[Pair, Match] = {}
        with self.inspection.progress.bar("Copies", len(pairs) if len(pairs) > MANY_PAIRS else 0, "pairs") as advance:
            for part, outcome in self.inspection.pool.map(tasks):
                found = result(outcome, "Matching pictures")
                matches |= {
                    (one, other): match for (one, other), match in zip(part.tolist(), found, strict=True) if match
                }
                self._cache_mismatches(part[[match is None for match in found]])
                advance(len(part))
        return matches

    def _without_known_mismatches(self, pairs: np.ndarray) -> np.ndarray:
        cache = self.inspection.cache
        return pairs[~cache.are_mismatches(self._pair_keys(pairs), self._method)] if cache and len(pairs) else pairs

    def _cache_mismatches(self, pairs: np.ndarray) -> None:
        if self.inspection.cache and len(pairs):
            self.inspection.cache.put_mismatches(self._pair_keys(pairs), self._method)

    def _pair_keys(self, pairs: np.ndarray) -> np.ndarray:
        return joined_keys(*self._content_keys[pairs.T])

    @cached_property
    def _content_keys(self) -> np.ndarray:
        return content_keys(self.images["content"].str[:_KEY].to_numpy("S16"))

    @property
    def _method(self) -> str:
        return f"{alignment.VERSION} {self.inspection.dataset.decoding.key}"

    def _sketches(self, positions: np.ndarray) -> np.ndarray:
        return sketches(self.inspection.measures(positions))

    def _near_vectors(self, pairs: np.ndarray) -> list[Pair]:
        near = []
        for part in blocks(pairs, 8192):
            distances = lengths(self.inspection.features(part[:, 0]) - self.inspection.features(part[:, 1]))
            near += [(first, second) for first, second in part[distances <= self._vector_limit].tolist()]
        return near

    @cached_property
    def _vector_limit(self) -> float:
        """Tight categories far apart would pass for copies by the overall spread, so the spread within them is used."""
        samples = (self.inspection.features(rows[:50]) for rows in self.images.groupby("category").indices.values())
        return VECTOR_DISTANCE * float(np.median([np.median(lengths(rows - rows.mean(axis=0))) for rows in samples]))

    def _recall(self) -> np.ndarray:
        """Take over what an earlier command verified. Gives the pictures that it did not know."""
        earlier = self.inspection.earlier
        record = earlier.recall("pairs", "0000") if earlier and self._is_journalled else None
        if record is None or record.get("version") != _JOURNAL_VERSION:
            return self.pictures
        positions = self.keys.to_dict()
        for first, second, relation in record["relations"]:
            if first in positions and second in positions:
                one, other = positions[first], positions[second]
                self.relations[min(one, other), max(one, other)] = (
                    Relation(relation) if one < other else Relation(relation).reversed()
                )
        return np.sort(self.keys[~self.keys.index.isin(record["searched"])].to_numpy())

    def _remember(self) -> None:
        if self.inspection.run and self._is_journalled:
            keys = dict(zip(self.keys.tolist(), self.keys.index, strict=True))
            relations = [
                [keys[first], keys[second], int(relation)]
                for (first, second), relation in sorted(self.relations.items())
            ]
            self.inspection.run.remember(
                "pairs",
                "0000",
                {"version": _JOURNAL_VERSION, "searched": self.keys.index.tolist(), "relations": relations},
            )

    @property
    def _is_journalled(self) -> bool:
        return self.inspection.has_measures and self.inspection.has_files


def _best_of_each(matches: dict[Pair, Match]) -> dict[Pair, Match]:
    """Where everything looks alike, most pairs match."""
    counts: dict[int, int] = {}
    best = {}
    for pair in sorted(matches, key=lambda pair: (-matches[pair].likeness, pair)):
        if min(counts.get(picture, 0) for picture in pair) < VERIFIED_EACH:
            best[pair] = matches[pair]
            counts.update({picture: counts.get(picture, 0) + 1 for picture in pair})
    return best
