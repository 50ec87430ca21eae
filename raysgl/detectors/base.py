"""What every detector shares: validation, scaling, and a threshold from rows that it did not train on."""

from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from raysgl.detectors.scaling import Scaler

MIN_ROWS = 3
FOLDS = 4
ENOUGH_HELD_OUT = 400  # for a threshold; further folds are not trained
MAX_PAIRWISE_ROWS = 5000  # methods that compare every pair of rows train on a sample of this size
SCORING_BLOCK = 2048

COUNT = [Interval(Integral, 1, None, closed="left")]
POSITIVE = [Interval(Real, 0, np.inf, closed="neither")]
SHARE = [Interval(Real, 0, 1, closed="neither")]


def _needs_novelty(wanted: bool) -> Any:
    def check(detector: "Detector") -> bool:
        if bool(detector.novelty) != wanted:
            job = "judge new rows" if wanted else "judge the training rows with fit_predict"
            raise AttributeError(f"Use novelty={wanted} to {job}.")
        return True

    return available_if(check)


class Detector(OutlierMixin, BaseEstimator):
    """A subclass stores its parameters, and implements `_learn` and `_strangeness` on scaled rows.

    Parameters that every detector takes:

    contamination: the share of held-out training rows that the threshold flags.
    normalize: scale each row to length 1. "auto" does so from 32 features on.
    novelty: True to judge new rows. False to judge the training rows with `fit_predict`, each by a
        model that did not train on it.
    random_state: the seed.

    After `fit`, `held_out_scores_` holds the scores that set the threshold `offset_`. With
    `novelty=False` there is one for each training row, in order.
    """

    contamination: Any
    normalize: bool | str
    novelty: bool
    random_state: Any
    scaler_: Scaler
    seed_: int
    n_features_in_: int
    held_out_scores_: np.ndarray
    offset_: float

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "contamination": [Interval(Real, 0, 0.5, closed="right")],
        "normalize": ["boolean", StrOptions({"auto"})],
        "novelty": ["boolean"],
        "random_state": ["random_state"],
    }

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn from rows that are mostly normal, and set the threshold. `y` is ignored."""
        fit_together([self], [X])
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

    def save(self, path: str | Path) -> None:
        """Write the fitted detector as one safetensors file, without pickle."""
        from raysgl.detectors.saving import to_bytes

        Path(path).write_bytes(to_bytes(self))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a detector that `save` wrote."""
        from raysgl.detectors.saving import from_bytes

        detector = from_bytes(Path(path).read_bytes(), str(path))
        if not isinstance(detector, cls):
            raise TypeError(f"{path} holds a {type(detector).__name__}, not a {cls.__name__}.")
        return detector

    def _learn(self, rows: np.ndarray) -> None:
        raise NotImplementedError

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _threshold(self) -> float:
        return float(np.quantile(self.held_out_scores_, self.contamination))

    def _restore(self) -> None:
        """Rebuild, after loading, whatever is derived from the saved attributes."""

    @classmethod
    def _learn_together(cls, detectors: Sequence[Self], datasets: Sequence[np.ndarray]) -> None:
        for detector, rows in zip(detectors, datasets, strict=True):
            detector._learn(detector._prepare(rows))

    def _prepare(self, rows: np.ndarray) -> np.ndarray:
        """Learn the scaling, and return the scaled rows to train on."""
        self.scaler_ = Scaler.fit(rows, normalize=self.normalize, center=getattr(self, "center", True))
        return self.scaler_(rows)

    def _sample(self, rows: np.ndarray, most: int = MAX_PAIRWISE_ROWS) -> np.ndarray:
        """The numbers of at most `most` rows, in order."""
        return np.sort(np.random.default_rng(self.seed_).permutation(len(rows))[:most])

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "offset_")
        return validate_data(self, X, dtype=[np.float64, np.float32], reset=False)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        return -np.concatenate([self._raw_strangeness(block) for block in blocks(rows)], dtype=np.float64)

    def _raw_strangeness(self, rows: np.ndarray) -> np.ndarray:
        return self._strangeness(self.scaler_(rows))


def blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + SCORING_BLOCK] for start in range(0, len(rows), SCORING_BLOCK)]


def learn_only(detector: Detector, datasets: Sequence[np.ndarray]) -> list[Detector]:
    """Copies of a detector with a whole-number seed, one trained on each dataset. They score, but have no threshold."""
    copies = [clone(detector) for _ in datasets]
    for copy, rows in zip(copies, datasets, strict=True):
        copy.seed_, copy.n_features_in_, copy.offset_ = detector.random_state, rows.shape[1], np.nan
    type(detector)._learn_together(copies, datasets)
    return copies


def fit_together(detectors: Sequence[Detector], datasets: Sequence[ArrayLike]) -> None:
    """Fit detectors of one class, each on its own rows. Autoencoders and their folds share one stack."""
    learners, lessons, checks = [], [], []
    for detector, X in zip(detectors, datasets, strict=True):
        detector._validate_params()
        rows = validate_data(detector, X, dtype=[np.float64, np.float32], ensure_min_samples=MIN_ROWS)
        detector.seed_ = int(check_random_state(detector.random_state).randint(2**31 - 1))
        folds = np.array_split(np.random.default_rng(detector.seed_).permutation(len(rows)), min(FOLDS, len(rows)))
        if detector.novelty:
            folds = [fold[: 5 * ENOUGH_HELD_OUT] for fold in folds[: -(-ENOUGH_HELD_OUT // len(folds[0]))]]
        twins = [clone(detector) for _ in folds]
        for twin in twins:
            twin.seed_ = detector.seed_
        learners += [detector, *twins]
        lessons += [rows, *(np.delete(rows, fold, axis=0) for fold in folds)]
        checks.append((rows, folds, twins))
    type(detectors[0])._learn_together(learners, lessons)
    for detector, (rows, folds, twins) in zip(detectors, checks, strict=True):
        scores = np.concatenate([twin._scores(rows[fold]) for twin, fold in zip(twins, folds, strict=True)])
        if not np.isfinite(scores).all():
            raise FloatingPointError("Training diverged. Lower learning_rate.")
        detector.held_out_scores_ = scores[np.argsort(np.concatenate(folds))]
        detector.offset_ = detector._threshold()
