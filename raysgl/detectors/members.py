"""One member of an ensemble for defects: it sees pictures at one size and depth, and gives each patch an error."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from raysgl.detectors.base import Detector, learn_together
from raysgl.detectors.grids import pooled, stretched
from raysgl.detectors.layout import CELLS, LayoutAutoencoder, fixedness

FOLDS = 5
DRIFT = 0.4  # this much of what all of a picture's patches share, in logarithms, is put down to light or focus
COLOUR_WEIGHT = 2.0  # beside a token of length 1, which says little about colour
FLOOR = 1e-6
SKETCH_SIDE = 64


@dataclass(frozen=True)
class Patches:
    """One picture, as one member sees it."""

    tokens: np.ndarray  # (rows, columns, features)
    colours: np.ndarray  # (rows, columns, 3), from 0 to 1
    measures: np.ndarray = field(default_factory=lambda: np.empty(0))  # `usability.Measures`

    def rows(self) -> np.ndarray:
        return self.tokens.reshape(-1, self.tokens.shape[2]).astype(np.float32)

    def cells(self) -> np.ndarray:
        """(CELLS², features + 3)."""
        return pooled(np.concatenate([self.tokens, COLOUR_WEIGHT * self.colours], axis=2, dtype=np.float32), CELLS)

    def mean_token(self) -> np.ndarray:
        return self.rows().mean(axis=0)

    def sketch(self) -> np.ndarray:
        """A small grey square, from 0 to 1."""
        return stretched(self.colours.mean(axis=2), (SKETCH_SIDE, SKETCH_SIDE)).astype(np.float16)


class LogErrors(NamedTuple):
    """Of one picture."""

    patches: np.ndarray  # (rows, columns)
    cells: np.ndarray  # (CELLS, CELLS); or (1, 1), without a layout


@dataclass
class Member:
    patches: Detector
    layout: LayoutAutoencoder | None
    layout_drift: float = DRIFT

    def log_errors(self, picture: Patches) -> LogErrors:
        """It can be traced. The scores of some detectors are no errors, and count as logarithms."""
        strangeness = self.patches.strangeness(picture.rows()).reshape(*picture.tokens.shape[:2])
        errors = strangeness if self.patches.gives_distances else np.exp(strangeness.clip(-30, 30))
        of_patches = _discounted_logs(errors, DRIFT)
        if self.layout is None:
            return LogErrors(of_patches, np.zeros((1, 1), np.float32))
        return LogErrors(of_patches, self.layout_log_errors(picture.cells()))

    def layout_log_errors(self, cells: np.ndarray) -> np.ndarray:
        assert self.layout is not None
        return _discounted_logs(self.layout.errors(cells), self.layout_drift)

    @property
    def weight_count(self) -> int:
        return getattr(self.patches, "weight_count", 0) + (self.layout.weight_count if self.layout else 0)


def _discounted_logs(errors: np.ndarray, drift: float) -> np.ndarray:
    return np.log(errors / (errors.mean() + FLOOR) ** drift + FLOOR)


def fused(errors: Sequence[LogErrors], weights: np.ndarray) -> LogErrors:
    """The members' weighted mean, on the first one's grid. All see a flaw in one place, and noise apart."""
    first, *others = errors
    patches, cells = float(weights[0]) * first.patches, float(weights[0]) * first.cells
    for other, weight in zip(others, weights[1:].tolist(), strict=True):
        patches = patches + weight * stretched(other.patches, first.patches.shape)
        cells = cells + weight * other.cells
    return LogErrors(patches, cells)


@dataclass(frozen=True)
class Recipe:
    """How a member is trained."""

    detector: Detector  # of patches, unfitted
    most_rows: int
    has_layout: bool
    seed: int

    def on(self, device: str) -> "Recipe":
        if not hasattr(self.detector, "device"):
            return self
        return replace(self, detector=clone(self.detector).set_params(device=device))

    def fit(self, pictures: Sequence[Patches], flaws: np.ndarray, training_sets: Sequence[np.ndarray]) -> list[Member]:
        """One for each set of pictures' numbers. `flaws` are the tokens of some flawed patches, a row each.

        On a GPU they train as one stack. On a CPU that gains nothing, and would hold all their rows at once.
        """
        detectors = [clone(self.detector) for _ in training_sets]
        size = 1 if getattr(self.detector, "device", "cpu") == "cpu" else len(detectors)
        for start in range(0, len(detectors), size):
            chosen = [[pictures[number] for number in numbers] for numbers in training_sets[start : start + size]]
            datasets = [sampled_rows(some, self.most_rows, self.seed) for some in chosen]
            learn_together(detectors[start : start + size], datasets, [flaws] * size, self.seed)
        if not self.has_layout:
            return [Member(detector, None) for detector in detectors]
        cells = np.stack([picture.cells() for picture in pictures])
        layouts = [LayoutAutoencoder.fit(cells[numbers]) for numbers in training_sets]
        return list(map(Member, detectors, layouts))


@dataclass(frozen=True)
class CrossFitted:
    member: Member | None  # that learnt from all the kept pictures, if it was asked for
    held_out: list[LogErrors]  # for every picture, kept or not, by a member that did not learn it
    fixedness: float  # of the layout


def cross_fit(
    recipe: Recipe, pictures: Sequence[Patches], flaws: np.ndarray, kept: np.ndarray, *, is_final: bool
) -> CrossFitted:
    """`kept` are the numbers of the pictures that may be learnt. One seed gives every member the same folds."""
    fold_of = np.random.default_rng(recipe.seed).permutation(len(pictures)) % FOLDS
    training_sets = [kept[fold_of[kept] != fold] for fold in np.unique(fold_of)]
    members = recipe.fit(pictures, flaws, [*training_sets, kept] if is_final else training_sets)
    held_out = [members[fold].log_errors(picture) for fold, picture in zip(fold_of, pictures, strict=True)]
    fixed = fixedness(np.stack([pictures[number].cells() for number in kept])) if recipe.has_layout else 0
    return CrossFitted(members[-1] if is_final else None, held_out, fixed)


def sampled_rows(pictures: Sequence[Patches], most: int, seed: int) -> np.ndarray:
    rng, each = np.random.default_rng(seed), -(-most // len(pictures))
    parts = (picture.tokens.reshape(-1, picture.tokens.shape[2]) for picture in pictures)
    return np.concatenate([rows[rng.permutation(len(rows))[:each]] for rows in parts], dtype=np.float32)
