"""The models of the task `categories`, and of a cleaning: each says how unlike its category a whole picture is."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from raysgl.detectors.base import Detector
from raysgl.errors import RaysglError
from raysgl.features.encoder import CPU_BATCH, EVERY_CORE, embed_squares, square_for
from raysgl.models.base import Inputs, Picture, SavedModels, filed_as
from raysgl.models.calibration import Calibration
from raysgl.models.reasons import FITS_NONE, MISFILED, UNLIKE
from raysgl.models.store import ModelEntry
from raysgl.numerics import squared_norms, unit_rows

if TYPE_CHECKING:
    import torch

NO_CATEGORY = -1
SHORTLIST = 3  # an image meets the models of this many categories, the nearest by centre


class ModelVerdicts(NamedTuple):
    """A value for each row."""

    score: np.ndarray
    probability: np.ndarray
    best: np.ndarray  # for a row of no known category, the one that it is judged in
    suggestion: np.ndarray  # for any other, a category that it fits, if it does not fit its own


class CategoryModel:
    """One category's model. `detector` is the fitted scikit-learn estimator."""

    def __init__(self, models: "Models", category: str, detector: Detector, calibration: Calibration) -> None:
        self.category = category
        self.detector = detector
        self._models = models
        self.calibration = calibration

    def score(self, inputs: Inputs) -> np.ndarray:
        """The `score` column of `raysgl score`: higher is stranger."""
        return self.calibration.z(-self.detector.score_samples(self._models.features_of(inputs)))

    def probability(self, inputs: Inputs) -> np.ndarray:
        """The `probability` column: that an image does not belong in this category."""
        return self.calibration.probability(self.score(inputs))

    def to_torch(self) -> "torch.nn.Module":
        """The model as a module, from features to `score`. Its networks are pruned."""
        return self.detector.to_torch().standardised(self.calibration.centre, self.calibration.spread)


class Models(SavedModels[CategoryModel]):
    """A mapping from each category to its model."""

    def _model(self, category: str, detector: Detector, entry: ModelEntry) -> CategoryModel:
        calibration = entry.calibration.flagging(self.false_alarms, -detector.held_out_scores_)
        return CategoryModel(self, category, detector, calibration)

    def score(
        self, inputs: Inputs, category: Sequence[object] | None = None, *, threshold: float = 0.5
    ) -> pd.DataFrame:
        """Judge each image against its category or, if that is missing or unknown, against those it is nearest."""
        rows = self.features_of(inputs)
        filed = filed_as(category, len(rows))
        verdicts = self.verdicts(rows, filed, threshold)
        is_outlier = verdicts.probability >= threshold
        reasons = np.select([verdicts.suggestion != "", verdicts.best != ""], [MISFILED, FITS_NONE], UNLIKE)
        return pd.DataFrame(
            {
                "score": verdicts.score,
                "probability": verdicts.probability,
                "outlier": is_outlier.astype(int),
                "suggested_category": verdicts.best + verdicts.suggestion,
                "reason": np.where(is_outlier, reasons, [self.index.unjudged.get(name, "") for name in filed]),
            }
        )

    def verdicts(self, rows: np.ndarray, filed: Sequence[str], threshold: float) -> ModelVerdicts:
        """Each row in its category. One of no known category is judged in the best of those that it is nearest."""
        rows = self.features_of(rows)
        numbers = {name: number for number, name in enumerate(self)}
        own = np.array([numbers.get(name, NO_CATEGORY) for name in filed], dtype=int)
        is_unfiled = (own == NO_CATEGORY) & ~np.isin(np.array(filed, dtype=object), list(self.index.unjudged))
        score, probability = self._judge(rows, own)

        lost = np.flatnonzero(is_unfiled | (probability >= threshold))
        nearest = np.full(len(rows), NO_CATEGORY)
        nearest[lost] = self._first_that_fits(rows[lost], threshold)
        score_there, probability_there = self._judge(rows, nearest)
        names = np.array([*self, ""], dtype=object)
        return ModelVerdicts(
            score=np.where(is_unfiled, score_there, score),
            probability=np.where(is_unfiled, probability_there, probability),
            best=np.where(is_unfiled, names[nearest], ""),
            suggestion=np.where(~is_unfiled & (probability_there < threshold), names[nearest], ""),
        )

    def _first_that_fits(self, rows: np.ndarray, threshold: float) -> np.ndarray:
        """The nearest category that each row fits; if it fits none, the nearest."""
        if not len(rows):
            return np.empty(0, dtype=int)
        shortlist = self._nearest(rows)
        chosen = shortlist[:, 0].copy()
        fits = np.zeros(len(rows), dtype=bool)
        for candidates in shortlist.T:
            _, probability = self._judge(rows, np.where(fits, NO_CATEGORY, candidates))
            fits_now = probability < threshold
            chosen[fits_now] = candidates[fits_now]
            fits |= fits_now
        return chosen

    def _judge(self, rows: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score and probability under the category with that number; NaN for NO_CATEGORY."""
        names = list(self)
        score, probability = np.full((2, len(rows)), np.nan)
        for number in np.unique(numbers[numbers != NO_CATEGORY]):
            model, chosen = self[names[number]], numbers == number
            score[chosen] = model.score(rows[chosen])
            probability[chosen] = model.calibration.probability(score[chosen])
        return score, probability

    def centres(self) -> np.ndarray | None:
        """Each category's mean row, as its model scales it. None if they were trained without centring."""
        scalers = [model.detector.scaler_ for model in self.values()]
        centres = np.stack([scaler.mean for scaler in scalers])
        if not centres.any():
            return None
        return unit_rows(centres) if scalers[0].normalize else centres

    def _nearest(self, rows: np.ndarray) -> np.ndarray:
        """Centres of one length lie in the same order from a row, whatever its own length."""
        if (centres := self.centres()) is None:
            return np.argsort([model.score(rows) for model in self.values()], axis=0).T[:, :SHORTLIST]
        return np.argsort(squared_norms(centres) - 2 * rows @ centres.T, axis=1)[:, :SHORTLIST]

    def features_of(self, inputs: Inputs) -> np.ndarray:
        items = [inputs] if isinstance(inputs, Picture) else inputs
        if isinstance(items, list | tuple) and items and isinstance(items[0], Picture):
            pictures = (self.decoded(item, number, self.backbone.side) for number, item in enumerate(items))
            squares = (square_for(self.backbone, image) for image in pictures)
            batches = iter(lambda: list(itertools.islice(squares, CPU_BATCH)), [])
            items = np.concatenate([embed_squares(self.backbone, batch, EVERY_CORE) for batch in batches])
        rows = np.atleast_2d(np.asarray(items, dtype=np.float32))
        if rows.shape[1:] != (self.index.width,):
            raise RaysglError(
                f"The models of {self._run} take {self.index.width} features a row, and these have shape {rows.shape}."
            )
        return rows
