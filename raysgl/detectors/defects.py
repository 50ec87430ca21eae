"""From the patches of good pictures to a score and a map for a new one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from raysgl.detectors.base import Detector, learn_together
from raysgl.detectors.grids import gaussian_weights, pooled, smoothed, stretched
from raysgl.detectors.layout import CELLS, LayoutAutoencoder, fixedness
from raysgl.detectors.prototypes import PatchADAE
from raysgl.detectors.ramp import RampOCSVM
from raysgl.numerics import largest, robust_spread

MIN_PICTURES = 3
FOLDS = 5
WORST_PATCHES, WORST_CELLS = 5, 2  # a picture's error is the mean of these
DRIFT = 0.4  # this much of what all of a picture's patches share, in logarithms, is put down to light or focus
COLOUR_WEIGHT = 2.0  # beside a token of length 1, which says little about colour
USUAL_SPREAD, USUAL_WEIGHT = 0.2, 10  # of good pictures' log errors, and as how many pictures that counts
# The screen leaves out pictures from a score of OUTLIER_Z on. With several, the folder is dirty, and DIRTY_Z will do.
OUTLIER_Z, DIRTY_Z, DIRTY_SHARE, MOST_LEFT_OUT = 3.0, 2.5, 0.02, 0.2
SUSPECT = 4.0  # from this score on, a training picture is named, and has no say in the threshold
SCREEN_UNITS, SCREEN_ROWS = 400, 12_000
SMOOTHING = 0.7  # of a map, in patches
FLOOR = 1e-6


@dataclass(frozen=True)
class Patches:
    """One picture. `tokens` is (rows, columns, features), and `colours` is (rows, columns, 3), from 0 to 1."""

    tokens: np.ndarray
    colours: np.ndarray

    def rows(self) -> np.ndarray:
        return self.tokens.reshape(-1, self.tokens.shape[2]).astype(np.float32)

    def cells(self) -> np.ndarray:
        return pooled(np.concatenate([self.tokens, COLOUR_WEIGHT * self.colours], axis=2, dtype=np.float32), CELLS)


@dataclass(frozen=True)
class Inspected:
    """`score` is about 0 for a good picture, in units of their spread. `heat` has a value for each patch."""

    score: Any  # a number, perhaps a traced one
    heat: np.ndarray


@dataclass(frozen=True)
class _Errors:
    patches: np.ndarray
    cells: np.ndarray

    def logs(self) -> np.ndarray:
        return np.stack([log_of_worst(self.patches, WORST_PATCHES), log_of_worst(self.cells, WORST_CELLS)])


@dataclass(kw_only=True, eq=False, repr=False)
class DefectDetector(BaseEstimator):
    """A detector of patches, and one of the whole picture's layout, standardised on folds of pictures and added.

    patch_detector: any of raysgl's detectors, unfitted.
    layout_weight: how much the layout counts, where the patches count 1, if the part always lies the same way. It
        counts less as far as it does not. With 0 there is no such member.
    screen: leave out the training pictures that look defective, since boosting would learn their flaws by heart.
    most_rows: the patches that the detector learns from.
    random_state: the seed.

    After `fit`, `patches_` and `layout_` are the fitted members, and `held_out_scores_` has each training picture's
    score by models that did not learn it. `inspect` is also traced into the ONNX file: see `features.tracing`.
    """

    patch_detector: Detector
    layout_weight: float = 0.7
    screen: bool = True
    most_rows: int = 50_000
    random_state: int = 0

    patches_: Detector = field(init=False)
    layout_: LayoutAutoencoder | None = field(init=False)
    centres_: np.ndarray = field(init=False)  # of both members' log errors
    spreads_: np.ndarray = field(init=False)
    weights_: np.ndarray = field(init=False)  # of both members. They add up to 1
    held_out_scores_: np.ndarray = field(init=False)
    left_out_: np.ndarray = field(init=False)  # the numbers of the pictures that the screen left out

    def fit(self, pictures: Sequence[Patches], flaws: np.ndarray) -> "DefectDetector":
        """`flaws` are the tokens of some flawed patches, a row each. There may be none."""
        cells = np.stack([picture.cells() for picture in pictures]) if self.layout_weight else np.empty(len(pictures))
        everyone = np.arange(len(pictures))
        self.left_out_ = self._screened(pictures, cells, flaws) if self.screen else everyone[:0]
        kept = np.setdiff1d(everyone, self.left_out_)
        self._fit_folds(pictures, cells, flaws, kept)
        ((self.patches_, self.layout_),) = self._members(pictures, cells, flaws, [kept])
        return self

    def inspect(self, picture: Patches) -> Inspected:
        errors = _errors(picture, self.patches_, self.layout_)
        of_patches = np.log(smoothed(errors.patches, gaussian_weights(SMOOTHING)) + FLOOR)
        of_layout = stretched(np.log(errors.cells + FLOOR), errors.patches.shape)
        return Inspected(self._blended(errors.logs()), self._blended(np.stack([of_patches, of_layout], axis=2)))

    @property
    def weight_count(self) -> int:
        return getattr(self.patches_, "weight_count", 0) + (self.layout_.weight_count if self.layout_ else 0)

    def _blended(self, logs: np.ndarray) -> Any:
        """The last axis has both members' log errors."""
        return ((logs - self.centres_) / self.spreads_ * self.weights_).sum(axis=-1)

    def _screened(self, pictures: Sequence[Patches], cells: np.ndarray, flaws: np.ndarray) -> np.ndarray:
        """By a small model without boosting, which learns what is common, and not what a few defects share."""
        small = PatchADAE(n_rounds=1, hidden=SCREEN_UNITS, device=getattr(self.patch_detector, "device", "cpu"))
        screen = clone(self).set_params(patch_detector=small, most_rows=SCREEN_ROWS)
        most = min(math.ceil(MOST_LEFT_OUT * len(pictures)), max(0, len(pictures) - MIN_PICTURES - 1))
        screen._fit_folds(pictures, cells, flaws, np.arange(len(pictures)))
        outliers = _on_the_ramp(screen.held_out_scores_, OUTLIER_Z, most)
        if len(outliers) < max(2, DIRTY_SHARE * len(pictures)):
            return outliers
        calmest = np.argsort(screen.held_out_scores_)[: len(pictures) - most]
        screen._fit_folds(pictures, cells, flaws, np.sort(calmest))
        return _on_the_ramp(screen.held_out_scores_, DIRTY_Z, most)

    def _fit_folds(self, pictures: Sequence[Patches], cells: np.ndarray, flaws: np.ndarray, kept: np.ndarray) -> None:
        """Every picture is scored by one fold, whether or not it is kept."""
        fold_of = np.random.default_rng(self.random_state).permutation(len(pictures)) % FOLDS
        folds = np.unique(fold_of)
        members = self._members(pictures, cells, flaws, [kept[fold_of[kept] != fold] for fold in folds])
        errors = [_errors(picture, *members[fold]) for fold, picture in zip(fold_of, pictures, strict=True)]
        logs = np.array([one.logs() for one in errors])
        spreads = np.array([robust_spread(column) for column in logs[kept].T])
        self.centres_ = np.median(logs[kept], axis=0)
        self.spreads_ = np.sqrt(np.average([spreads**2, [USUAL_SPREAD**2] * 2], 0, [len(kept), USUAL_WEIGHT]))
        layout_weight = self.layout_weight and self.layout_weight * fixedness(cells[kept])
        self.weights_ = np.array([1, layout_weight]) / (1 + layout_weight)
        self.held_out_scores_ = self._blended(logs)

    def _members(
        self, pictures: Sequence[Patches], cells: np.ndarray, flaws: np.ndarray, training_sets: list[np.ndarray]
    ) -> list[tuple[Detector, LayoutAutoencoder | None]]:
        """On a GPU they train as one stack. On a CPU that gains nothing, and would hold all their rows at once."""
        detectors = [clone(self.patch_detector) for _ in training_sets]
        size = 1 if getattr(self.patch_detector, "device", "cpu") == "cpu" else len(detectors)
        for start in range(0, len(detectors), size):
            chosen = [[pictures[number] for number in numbers] for numbers in training_sets[start : start + size]]
            datasets = [sampled_rows(some, self.most_rows, self.random_state) for some in chosen]
            learn_together(detectors[start : start + size], datasets, [flaws] * size, self.random_state)
        layouts = [LayoutAutoencoder.fit(cells[numbers]) if self.layout_weight else None for numbers in training_sets]
        return list(zip(detectors, layouts, strict=True))

    def _restore(self) -> None:
        """Nothing is derived from the saved attributes."""


def sampled_rows(pictures: Sequence[Patches], most: int, seed: int) -> np.ndarray:
    rng, each = np.random.default_rng(seed), -(-most // len(pictures))
    return np.concatenate([rows[rng.permutation(len(rows))[:each]] for rows in map(Patches.rows, pictures)])


def patch_errors(detector: Detector, picture: Patches) -> np.ndarray:
    """(rows, columns), and positive. The scores of some detectors are not, and count as logarithms."""
    strangeness = detector.strangeness(picture.rows()).reshape(*picture.tokens.shape[:2])
    errors = strangeness if detector.gives_distances else np.exp(strangeness.clip(-30, 30))
    return errors / (errors.mean() + FLOOR) ** DRIFT


def log_of_worst(errors: np.ndarray, count: int) -> np.floating:
    return np.log(largest(errors.reshape(-1), count).mean() + FLOOR)


def _errors(picture: Patches, detector: Detector, layout: LayoutAutoencoder | None) -> _Errors:
    return _Errors(
        patch_errors(detector, picture), layout.errors(picture.cells()) if layout else np.ones((1, 1), np.float32)
    )


def _on_the_ramp(scores: np.ndarray, least: float, most: int) -> np.ndarray:
    """At `most` this many pictures on the flat part of a one-class SVM's ramp loss, with at `least` this score.

    Only a high score is strange, so the low ones are made alike.
    """
    rows = scores.clip(0)[:, None]
    ramp = RampOCSVM(nu=2 * MOST_LEFT_OUT, r=0.55, width=1.0, normalize=False)
    learn_together([ramp], [rows], [rows[:0]], 0)
    doubtful = ramp.saturated_[scores[ramp.saturated_] > least]
    return np.sort(doubtful[np.argsort(-scores[doubtful])][:most])
