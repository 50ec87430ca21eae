"""An ensemble for defects: from a picture's patches to its score and its map."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from raysgl.detectors.grids import gaussian_weights, smoothed, stretched
from raysgl.detectors.members import LogErrors, Member, Patches, fused
from raysgl.detectors.teaching import Examples, fit_classifier, held_out_errors, with_evidence
from raysgl.detectors.usability import Usual
from raysgl.numerics import largest, robust_spread

MIN_PICTURES = 3
WORST_CELLS = 2  # the layout's error is the mean of these
LAYOUT_WEIGHT = 0.7  # where the patches count 1, if the part always lies the same way
USUAL_SPREAD, USUAL_WEIGHT = 0.2, 10  # of good pictures' log errors, and as how many pictures that counts
SMOOTHING = 0.7  # of a map, in patches


@dataclass(frozen=True)
class Inspected:
    """The numbers may be traced ones."""

    score: Any  # about 0 for a good picture, in units of their spread
    heat: np.ndarray  # (rows, columns), on the score's scale
    cause: Any  # why it is unusable, as the number of a `Cause`


@dataclass(kw_only=True, eq=False, repr=False)
class DefectDetector(BaseEstimator):
    """Its members' errors are fused. Those of the worst patches and of the layout are standardised, and added.

    worst_patches: a picture's error is the mean of so many.

    `searching.defects.training` fits it. It then has:

    members_, member_weights_: the members, the finest first, and their weights, which add up to 1.
    classifier_: of patches, if real defects have taught it. See `teaching`.
    centres_, spreads_, weights_: of the patches' log error, and of the layout's.
    usual_: the limits within which a picture is usable.
    held_out_scores_, defect_scores_: of the good pictures and the real defects, by models that did not learn them.
    """

    worst_patches: int = 5

    members_: list[Member] = field(init=False)
    member_weights_: np.ndarray = field(init=False)
    classifier_: np.ndarray = field(init=False)
    centres_: np.ndarray = field(init=False)
    spreads_: np.ndarray = field(init=False)
    weights_: np.ndarray = field(init=False)
    usual_: Usual = field(init=False)
    held_out_scores_: np.ndarray = field(init=False)
    defect_scores_: np.ndarray = field(init=False)

    def inspect(self, views: Sequence[Patches]) -> Inspected:
        """`views` is one picture, as each member sees it. The ONNX file is traced from this: see `features.tracing`."""
        finest, errors = views[0], self.log_errors(views)
        patches = with_evidence(errors.patches, finest.tokens, self.classifier_)
        logs = [log_of_worst(patches.reshape(-1), self.worst_patches), layout_error(errors)]
        maps = [np.log(smoothed(np.exp(patches), gaussian_weights(SMOOTHING))), stretched(errors.cells, patches.shape)]
        cause = self.usual_.cause(finest.measures, finest.mean_token())
        return Inspected(self._blended(np.stack(logs)), self._blended(np.stack(maps, axis=2)), cause)

    def log_errors(self, views: Sequence[Patches]) -> LogErrors:
        by_member = [member.log_errors(view) for member, view in zip(self.members_, views, strict=False)]
        return fused(by_member, self.member_weights_)

    def weigh_layout(self, fixedness: float) -> Self:
        """It counts for less as far as the part moves about."""
        self.weights_ = np.array([1, LAYOUT_WEIGHT * fixedness]) / (1 + LAYOUT_WEIGHT * fixedness)
        return self

    def teach(self, good: Examples, defects: Examples, kept: np.ndarray, *, classifies: bool = True) -> Self:
        """Fit the classifier, and set the score's scale. Of the good pictures, only the `kept` ones count for that."""
        self.classifier_ = fit_classifier(good[kept], defects if classifies else defects[:0])
        of_good, of_defects = (
            held_out_errors(good, defects, kept) if classifies else (good.log_errors, defects.log_errors)
        )
        logs = self._picture_logs(of_good, good.layout_errors)
        spreads = np.array([robust_spread(column) for column in logs[kept].T])
        self.centres_ = np.median(logs[kept], axis=0)
        self.spreads_ = np.sqrt(np.average([spreads**2, [USUAL_SPREAD**2] * 2], 0, [len(kept), USUAL_WEIGHT]))
        self.held_out_scores_ = self._blended(logs)
        self.defect_scores_ = self._blended(self._picture_logs(of_defects, defects.layout_errors))
        return self

    @property
    def weight_count(self) -> int:
        return sum(member.weight_count for member in self.members_) + len(self.classifier_)

    def _picture_logs(self, log_errors: np.ndarray, layout_errors: np.ndarray) -> np.ndarray:
        return np.column_stack([log_of_worst(log_errors, self.worst_patches), layout_errors])

    def _blended(self, logs: np.ndarray) -> Any:
        """The last axis has the patches' log error and the layout's."""
        return ((logs - self.centres_) / self.spreads_ * self.weights_).sum(axis=-1)

    def _restore(self) -> None:
        """Nothing is derived from the saved attributes."""


def log_of_worst(log_errors: np.ndarray, count: int) -> Any:
    """Along the last axis: the logarithm of the mean of the largest errors."""
    return np.log(np.exp(largest(log_errors, count)).mean(axis=-1))


def layout_error(errors: LogErrors) -> Any:
    return log_of_worst(errors.cells.reshape(-1), WORST_CELLS)
