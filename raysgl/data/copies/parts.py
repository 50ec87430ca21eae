"""Which pictures show one and the same part: copies, and frames that a fixed camera took of it.

Different parts in a jig look alike too. So a pair must be far nearer than pairs usually are, and then no region of
it may differ. `benchmarks/verdicts.py parts` measures both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from raysgl.data.copies.alignment import match_sketches, overlay, refine
from raysgl.data.copies.comparison import Relation, compare_files, show_the_same
from raysgl.data.copies.proposals import Wanted, nearest_pairs, spectra
from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding
from raysgl.numerics import squared_norms

SIDE = 96
NEIGHBOURS = Wanted(count=3, ratio=0.8)
# A pair is compared in full below these shares of the usual squared difference: as it lies, aligned, and in spectra.
AS_IT_LIES, ALIGNED, IN_SPECTRA = 0.004, 0.04, 0.002
USUAL_PAIRS = 24
COPIES = Relation.SECOND_IN_FIRST | Relation.FIRST_IN_SECOND

# Calls a function on parts of some items, perhaps on the pool, and joins the results. It takes each item's seconds.
MapParts = Callable[[Callable[..., list[Any]], list[Any], float], list[Any]]


def small_greys(files: Sequence[tuple[str, Decoding]]) -> list[np.ndarray]:
    """A worker's task. Each is standardised."""
    greys = []
    for location, decoding in files:
        levels = np.asarray(images.decode(images.read_file(location), 2 * SIDE, decoding).image.convert("L"))
        grey = cv2.resize(levels.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        grey = cv2.GaussianBlur(grey, (0, 0), 0.6)
        greys.append((grey - grey.mean()) / (grey.std() + 1))
    return greys


def differences(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[tuple[float, float]]:
    """A worker's task: the mean squared difference of each pair of small pictures, as they lie and once aligned."""
    found = []
    for one, other in pairs:
        aligned = overlay(one, other.shape, refine(one, other, np.eye(3), 10)).pixels
        found.append((float(np.mean((one - other) ** 2)), float(np.mean((aligned - other)[3:-3, 3:-3] ** 2))))
    return found


def are_frames(pairs: Sequence[tuple[str, str, Decoding]]) -> list[bool]:
    """A worker's task."""
    return [show_the_same(*pair) for pair in pairs]


def are_copies(pairs: Sequence[tuple[str, str, np.ndarray, Decoding]]) -> list[bool]:
    """A worker's task: as `clean` finds them, mirrored and turned too. Each pair has its two sketches."""
    found = []
    for first, second, sketches, decoding in pairs:
        (match,) = match_sketches(sketches[:1], sketches[1:])
        found.append(bool(match and compare_files([(first, second, match.warp)], decoding)[0] & COPIES))
    return found


@dataclass
class PartFinder:
    """A picture is known by its position."""

    locations: Sequence[str]
    sketches: np.ndarray
    decoding: Decoding
    map_parts: MapParts

    def pairs(self, known: np.ndarray, others: np.ndarray) -> list[tuple[int, int]]:
        """Those of one part: among the `known` pictures, and between them and the `others`, which change no other."""
        if len(known) < 2:
            return []
        greys = self.map_parts(small_greys, [(location, self.decoding) for location in self.locations], 0.01)
        usual = known[np.random.default_rng(0).integers(len(known), size=(USUAL_PAIRS, 2))]
        usual = np.vstack([usual[usual[:, 0] != usual[:, 1]], known[:2]])
        return [*self._frames(greys, known, others, usual), *self._turned_copies(known, others, usual)]

    def _frames(
        self, greys: list[np.ndarray], known: np.ndarray, others: np.ndarray, usual: np.ndarray
    ) -> list[tuple[int, int]]:
        coarse = np.stack([grey.reshape(32, 3, 32, 3).mean(axis=(1, 3)).ravel() for grey in greys])
        proposed = nearest_pairs(coarse.__getitem__, np.concatenate([known, others]), known, NEIGHBOURS)
        pairs = [(greys[one], greys[other]) for one, other in np.vstack([usual, proposed])]
        measured = np.array(self.map_parts(differences, pairs, 0.004))
        limits = np.median(measured[: len(usual)], axis=0) * [AS_IT_LIES, ALIGNED]
        near = proposed[(measured[len(usual) :] <= limits).any(axis=1)].tolist()
        files = [(self.locations[one], self.locations[other], self.decoding) for one, other in near]
        return [
            (one, other)
            for (one, other), is_same in zip(near, self.map_parts(are_frames, files, 0.03), strict=True)
            if is_same
        ]

    def _turned_copies(self, known: np.ndarray, others: np.ndarray, usual: np.ndarray) -> list[tuple[int, int]]:
        described = spectra(self.sketches)
        proposed = nearest_pairs(described.__getitem__, np.concatenate([known, others]), known, NEIGHBOURS)
        distances, of_usual = (
            squared_norms(described[some[:, 0]] - described[some[:, 1]]) for some in (proposed, usual)
        )
        near = proposed[distances <= IN_SPECTRA * np.median(of_usual)].tolist()
        files = [
            (self.locations[one], self.locations[other], self.sketches[[one, other]], self.decoding)
            for one, other in near
        ]
        return [
            (one, other)
            for (one, other), is_same in zip(near, self.map_parts(are_copies, files, 0.03), strict=True)
            if is_same
        ]
