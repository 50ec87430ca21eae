"""A user's own scikit-learn or PyOD detector, behind our scaling, folds and threshold."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysgl.detectors.base import Detector


@dataclass(kw_only=True, eq=False, repr=False)
class Foreign(Detector):
    """It cannot be saved, since that would take pickle."""

    estimator: Any = None

    def _learn(self, rows: np.ndarray) -> None:
        self._fitted = fitted = copy.deepcopy(self.estimator)
        if getattr(fitted, "novelty", True) is False:
            fitted.novelty = True
        if getattr(fitted, "random_state", 0) is None:
            fitted.random_state = self.seed_
        fitted.fit(rows)

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        fitted = self._fitted
        last_step = fitted[-1] if hasattr(fitted, "steps") else fitted
        if hasattr(last_step, "decision_scores_"):  # PyOD, where higher is stranger
            return np.ravel(fitted.decision_function(rows))
        return -np.ravel(
            fitted.score_samples(rows) if hasattr(fitted, "score_samples") else fitted.decision_function(rows)
        )
