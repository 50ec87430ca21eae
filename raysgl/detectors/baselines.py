"""What a practitioner would try first, behind the same scaling and threshold as the other detectors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor

from raysgl.detectors.base import Detector
from raysgl.detectors.constraints import CountOrNone
from raysgl.detectors.scaling import Whitener
from raysgl.numerics import nearest_distances, squared_norms

if TYPE_CHECKING:
    import torch


class Mahalanobis(Detector):
    """The squared Mahalanobis distance, with Ledoit-Wolf shrinkage of the covariance."""

    whitener_: Whitener
    shrinkage_: float
    gives_distances = True

    def _learn(self, rows: np.ndarray) -> None:
        self.shrinkage_ = float(np.clip(ledoit_wolf_shrinkage(rows, assume_centered=True), 1e-3, 1 - 1e-6))
        self.whitener_ = Whitener.fit(rows, ridge=self.shrinkage_ / (1 - self.shrinkage_))

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        return self.whitener_.distances(rows) / self.shrinkage_

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import WhitenedDistance

        return WhitenedDistance(self.scaler_, self.whitener_.directions, self.shrinkage_)


class _KeepsRows(Detector):
    """Keeps at most 5,000 training rows. They are what is saved: `_restore` builds the model from them."""

    rows_: np.ndarray

    def _learn(self, rows: np.ndarray) -> None:
        self.rows_ = rows[self._sample(rows)]
        self._restore()


class IForest(_KeepsRows):
    """scikit-learn's isolation forest."""

    def _restore(self) -> None:
        self._forest = IsolationForest(random_state=self.seed_).fit(self.rows_)

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        return -self._forest.score_samples(rows)

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import Forest

        return Forest(self.scaler_, self._forest)


@dataclass(kw_only=True, eq=False, repr=False)
class _Neighbours(_KeepsRows):
    n_neighbors: CountOrNone = None


class KNN(_Neighbours):
    """The mean distance to the nearest training rows, 2 by default. On normalised rows they are nearest by cosine."""

    gives_distances = True

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        distances = nearest_distances(rows, self.rows_, (self.n_neighbors or 2) + 1)
        rounding = 20 * np.finfo(rows.dtype).eps * squared_norms(rows)[:, None]
        is_itself = distances[:, :1] <= rounding  # a training row is not its own neighbour
        neighbours = np.where(is_itself, distances[:, 1:], distances[:, :-1])
        return np.sqrt(neighbours).mean(axis=1)

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import NearestRows

        return NearestRows(self.scaler_, self.rows_, self.n_neighbors or 2)


class LOF(_Neighbours):
    """scikit-learn's local outlier factor, with 20 neighbours by default."""

    def _restore(self) -> None:
        neighbours = min(self.n_neighbors or 20, len(self.rows_) - 1)
        self._factor = LocalOutlierFactor(n_neighbors=neighbours, novelty=True).fit(self.rows_)

    def _strangeness(self, rows: np.ndarray) -> np.ndarray:
        return -self._factor.score_samples(rows)

    def _module(self) -> "torch.nn.Module":
        from raysgl.detectors.modules import LocalOutlier

        return LocalOutlier(self.scaler_, self.rows_, *self._factor.kneighbors())
