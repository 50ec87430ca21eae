"""What every detector shares: validation, scaling, and a threshold from rows that it did not train on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from raysgl.detectors import saving
from raysgl.detectors.constraints import Minority, Seed, Switch, SwitchOrAuto, check_parameters
from raysgl.detectors.negatives import NegativeFold, Negatives, hardest_negatives, split_negatives
from raysgl.detectors.scaling import Scaler, shuffled
from raysgl.numerics import blocks

if TYPE_CHECKING:
    import torch

MIN_ROWS = 3
BLUR = 0.04  # of the gap between normal rows and negatives
FOLDS = 4
ENOUGH_HELD_OUT = 400  # for a threshold; further folds are not trained
MAX_PAIRWISE_ROWS = 5000  # methods that compare every pair of rows train on a sample of this size


_OWN_CLASSES: dict[str, type["Detector"]] = {}  # those that a saved file may name


def balanced_threshold(own: np.ndarray, negatives: np.ndarray) -> float:
    """Where a missed outlier and a false flag are equally likely. Each score is blurred, so that a gap is halved."""
    gap = max(float(np.median(own) - np.median(negatives)), 1e-9)
    cuts = np.linspace(np.quantile(negatives, 0.05), np.quantile(own, 0.95), 200)[:, None]
    mistakes = expit((cuts - own) / (BLUR * gap)).mean(axis=1) + expit((negatives - cuts) / (BLUR * gap)).mean(axis=1)
    return float(cuts[mistakes.argmin(), 0])


def _needs_novelty(wanted: bool) -> Any:
    def check(detector: "Detector") -> bool:
        if bool(detector.novelty) != wanted:
            job = "judge new rows" if wanted else "judge the training rows with fit_predict"
            raise AttributeError(f"Use novelty={wanted} to {job}.")
        return True

    return available_if(check)


@dataclass(kw_only=True, eq=False, repr=False)
class Detector(OutlierMixin, BaseEstimator):
    """A subclass declares its own parameters as fields, and implements `_learn` and `_strangeness` on scaled rows.

    Parameters that every detector takes:

    contamination: the share of held-out training rows that the threshold flags.
    normalize: scale each row to length 1. "auto" does so from 32 features on.
    novelty: True to judge new rows. False to judge the training rows with `fit_predict`, each by a
        model that did not train on it.
    random_state: the seed.

    After `fit`, `held_out_scores_` holds the scores that set the threshold `offset_`. With
    `novelty=False` there is one for each training row, in order. Given negatives, `seen_scores_` and
    `unseen_scores_` hold those of held-out ones: of kinds that the scoring model had met, and of kinds that it had not.
    """

    contamination: Minority = 0.05
    normalize: SwitchOrAuto = "auto"
    novelty: Switch = True
    random_state: Seed = None

    scaler_: Scaler = field(init=False)
    seed_: int = field(init=False)
    n_features_in_: int = field(init=False)
    held_out_scores_: np.ndarray = field(init=False)
    seen_scores_: np.ndarray = field(init=False)
    unseen_scores_: np.ndarray = field(init=False)
    offset_: float = field(init=False)
    _negatives: np.ndarray = field(init=False)  # only while it trains
    _groups: np.ndarray = field(init=False)  # the same

    uses_negatives: ClassVar[bool] = False
    gives_distances: ClassVar[bool] = False  # its strangeness is a distance or an error, and never below zero

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if cls.__module__.startswith("raysgl.detectors."):
            _OWN_CLASSES[cls.__name__] = cls

    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        *,
        negatives: ArrayLike | None = None,
        kinds: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from rows that are mostly normal, and set the threshold. `y` is ignored.

        negatives: rows that are known not to belong. Only some detectors learn from them.
        kinds: each negative's category, so that the validation can hide whole categories.
        groups: each row's picture, where a picture has many rows. Those then stay together in every fold.
        """
        given = None
        if negatives is not None:
            rows = check_array(negatives, dtype=[np.float64, np.float32])
            numbers = (
                np.zeros(len(rows), int) if kinds is None else np.unique(np.asarray(kinds), return_inverse=True)[1]
            )
            check_consistent_length(rows, numbers)
            given = Negatives(rows, numbers)
        if groups is not None:
            check_consistent_length(X, groups)
            self._groups = np.unique(np.asarray(groups), return_inverse=True)[1]
        fit_together([self], [X], [given])
        return self

    @_needs_novelty(True)
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Higher is more normal."""
        return self._scores(self._checked(X))

    @_needs_novelty(True)
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    @_needs_novelty(True)
    def predict(self, X: ArrayLike) -> np.ndarray:
        """-1 for outliers, and 1 for the rest."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    @_needs_novelty(False)
    def fit_predict(self, X: ArrayLike, y: None = None) -> np.ndarray:
        """Fit, and give -1 for the outliers among the training rows."""
        return np.where(self.fit(X).held_out_scores_ < self.offset_, -1, 1)

    def strangeness(self, rows: np.ndarray) -> np.ndarray:
        """`-score_samples`, of an array that needs no checking."""
        return np.concatenate([self._raw_strangeness(block) for block in blocks(rows)])

    def to_torch(self) -> "torch.nn.Module":
        """The model as a module from feature rows to their strangeness, `-score_samples`. Networks are pruned."""
        check_is_fitted(self, "offset_")
        return self._module().eval()

    def save(self, path: str | Path) -> None:
        """Write the fitted detector as one safetensors file, without pickle."""
        check_is_fitted(self, "held_out_scores_")
        Path(path).write_bytes(saving.to_bytes(self))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a detector that `save` wrote."""
        detector = saving.from_bytes(Path(path).read_bytes(), str(path), _OWN_CLASSES)
        if not isinstance(detector, cls):
            raise TypeError(f"{path} holds a {type(detector).__name__}, not a {cls.__name__}.")
        return detector

    def _learn(self, rows: np.ndarray) -> None:
        raise NotImplementedError

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _module(self) -> "torch.nn.Module":
        raise NotImplementedError(f"{type(self).__name__} has no torch form.")

    def _threshold(self) -> float:
        if self.contamination != "auto":
            return float(np.quantile(self.held_out_scores_, self.contamination))
        negatives = np.concatenate([self.seen_scores_, self.unseen_scores_])
        if not len(negatives):
            return float(np.quantile(self.held_out_scores_, 0.05))
        return balanced_threshold(self.held_out_scores_, negatives)

    def _restore(self) -> None:
        """Rebuild, after loading, whatever is derived from the saved attributes."""

    @classmethod
    def _fit_together(cls, detectors: Sequence[Self], prepared: Sequence[tuple[np.ndarray, Negatives]]) -> None:
        """Everything but the threshold."""
        _fit_with_folds(detectors, prepared)

    @classmethod
    def _learn_together(cls, detectors: Sequence[Self], datasets: Sequence[np.ndarray]) -> None:
        for detector, rows in zip(detectors, datasets, strict=True):
            detector._learn(detector._prepare(rows))

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        """Learn the scaling, and return the scaled rows to train on."""
        self.scaler_ = Scaler.fit(rows, normalize=self.normalize, center=getattr(self, "center", True))
        return self.scaler_(rows)

    def _scaled_negatives(self, rows: np.ndarray) -> np.ndarray:
        """To learn from, beside these scaled rows. Without any, the rows' features in random order stand in."""
        given = self.__dict__.pop("_negatives", None)
        if given is None or not len(given):
            return shuffled(rows + self.scaler_.mean / self.scaler_.scale) - self.scaler_.mean / self.scaler_.scale
        return hardest_negatives(self.scaler_(given), self.seed_).astype(rows.dtype, copy=False)

    def _sample(self, rows: np.ndarray, most: int = MAX_PAIRWISE_ROWS) -> np.ndarray:
        """The numbers of at most `most` rows, in order."""
        return np.sort(np.random.default_rng(self.seed_).permutation(len(rows))[:most])

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "offset_")
        return validate_data(self, X, dtype=[np.float64, np.float32], reset=False)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        return -self.strangeness(rows).astype(np.float64, copy=False)

    def _raw_strangeness(self, rows: np.ndarray) -> np.ndarray:
        return self._strangeness(self.scaler_(rows))


def learn_together(
    detectors: Sequence[Detector], datasets: Sequence[np.ndarray], negatives: Sequence[np.ndarray], seed: int
) -> None:
    """Train detectors of one class without folds. They then score, but have no threshold."""
    for detector, rows, others in zip(detectors, datasets, negatives, strict=True):
        detector.seed_, detector.n_features_in_, detector.offset_ = seed, rows.shape[1], 0.0
        if detector.uses_negatives:
            detector._negatives = others
    type(detectors[0])._learn_together(detectors, datasets)


@dataclass(frozen=True)
class _Fold:
    """Rows that are held out, by number, and the estimator that trains without them."""

    held_out: np.ndarray
    negatives: NegativeFold
    estimator: Detector


def fit_together(
    detectors: Sequence[Detector], datasets: Sequence[ArrayLike], negatives: Sequence[Negatives | None] | None = None
) -> None:
    """Fit detectors of one class, each on its own rows. Autoencoders and their folds share one stack."""
    prepared = [
        _validated(detector, X, given)
        for detector, X, given in zip(detectors, datasets, negatives or [None] * len(detectors), strict=True)
    ]
    type(detectors[0])._fit_together(detectors, prepared)
    for detector, (rows, _) in zip(detectors, prepared, strict=True):
        detector.offset_ = _sparing_ties(detector, rows, detector._threshold())


def _sparing_ties(detector: Detector, rows: np.ndarray, threshold: float) -> float:
    """Identical rows share one score, which the folds' rounding may put just under the threshold, and all with it."""
    sample = rows[:: len(rows) // 200 + 1]
    distinct, counts = np.unique(sample, axis=0, return_counts=True)
    if 2 * counts.max() <= len(sample):
        return threshold
    usual = min(float(detector._scores(distinct[[counts.argmax()]])[0]), float(np.median(detector.held_out_scores_)))
    return min(threshold, usual - 1e-4 * max(abs(usual), 1e-6))


def _validated(detector: Detector, X: ArrayLike, negatives: Negatives | None) -> tuple[np.ndarray, Negatives]:
    check_parameters(detector)
    rows = validate_data(detector, X, dtype=[np.float64, np.float32], ensure_min_samples=MIN_ROWS)
    detector.seed_ = int(check_random_state(detector.random_state).randint(2**31 - 1))
    if negatives is None:
        return rows, Negatives(rows[:0], np.empty(0, dtype=int))
    if negatives.rows.shape[1] != rows.shape[1]:
        raise ValueError(f"The negatives have {negatives.rows.shape[1]} features, and X has {rows.shape[1]}.")
    return rows, negatives


def _fit_with_folds(detectors: Sequence[Detector], prepared: Sequence[tuple[np.ndarray, Negatives]]) -> None:
    estimators, training_sets, all_folds = [], [], []
    for detector, (rows, negatives) in zip(detectors, prepared, strict=True):
        folds = _folds(detector, len(rows), negatives)
        if detector.uses_negatives:
            detector._negatives = negatives.rows
            for fold in folds:
                fold.estimator._negatives = negatives.rows[fold.negatives.learned]
        estimators += [detector, *(fold.estimator for fold in folds)]
        training_sets += [rows, *(np.delete(rows, fold.held_out, axis=0) for fold in folds)]
        all_folds.append(folds)
    type(detectors[0])._learn_together(estimators, training_sets)
    for detector, (rows, negatives), folds in zip(detectors, prepared, all_folds, strict=True):
        numbers = np.concatenate([fold.held_out for fold in folds])
        detector.held_out_scores_ = _scored(folds, [rows[fold.held_out] for fold in folds])[np.argsort(numbers)]
        if not np.isfinite(detector.held_out_scores_).all():
            raise FloatingPointError("Training diverged. Lower learning_rate.")
        detector.seen_scores_ = _scored(folds, [negatives.rows[fold.negatives.seen] for fold in folds])
        detector.unseen_scores_ = _scored(folds, [negatives.rows[fold.negatives.unseen] for fold in folds])
        for scores in (detector.seen_scores_, detector.unseen_scores_):  # a negative that overflows is very strange
            np.nan_to_num(scores, copy=False, nan=-1e30, posinf=-1e30, neginf=-1e30)


def _folds(detector: Detector, row_count: int, negatives: Negatives) -> list[_Fold]:
    order = np.random.default_rng(detector.seed_).permutation(row_count)
    parts = np.array_split(order, min(FOLDS, row_count))
    if (groups := detector.__dict__.pop("_groups", None)) is not None:
        if not groups.max():
            raise ValueError("All rows are of one group, so none can be held out. Give at least two.")
        fold_of = np.random.default_rng(detector.seed_).permutation(groups.max() + 1)[groups] % FOLDS
        parts = [order[fold_of[order] == fold] for fold in np.unique(fold_of)]
    if detector.novelty:  # only a threshold is needed, not a score for every row
        needed = math.ceil(ENOUGH_HELD_OUT / len(parts[0]))
        parts = [part[: 5 * ENOUGH_HELD_OUT] for part in parts[:needed]]
    negative_folds = split_negatives(negatives.kinds, FOLDS, detector.seed_)
    folds = [_Fold(part, split, clone(detector)) for part, split in zip(parts, negative_folds, strict=False)]
    for fold in folds:
        fold.estimator.seed_ = detector.seed_
    return folds


def _scored(folds: Sequence[_Fold], parts: Sequence[np.ndarray]) -> np.ndarray:
    scores = [fold.estimator._scores(rows) for fold, rows in zip(folds, parts, strict=True) if len(rows)]
    return np.concatenate([np.empty(0), *scores])
