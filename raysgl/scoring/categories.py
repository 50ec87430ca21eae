"""The models of the task `categories`, and of a cleaning: each says how unlike its category a whole picture is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from raysgl.data.pixels.decoding import Decoding
from raysgl.detectors.base import Detector
from raysgl.errors import RaysglError
from raysgl.features.encoder import embed_squares
from raysgl.features.framing import square_for
from raysgl.numerics import squared_norms, unit_rows
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.inspector import Inspector, Picture
from raysgl.scoring.reasons import FITS_NONE, MISFILED, UNLIKE, UNREADABLE
from raysgl.scoring.saved import Inputs, SavedModels, filed_as
from raysgl.scoring.store import ModelEntry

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
        if pictures := _pictures_among(inputs):
            return self._models.score(pictures, [self.category] * len(pictures))["score"].to_numpy()
        return self.calibration.z(-self.detector.score_samples(self._models.checked(inputs)))

    def probability(self, inputs: Inputs) -> np.ndarray:
        """The `probability` column: that an image does not belong in this category."""
        return np.nan_to_num(self.calibration.probability(self.score(inputs)), nan=1)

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
        if pictures := _pictures_among(inputs):
            inspector = Inspector(CategoryJudge(self, threshold))
            return pd.DataFrame(inspector.inspect(pictures, filed_as(category, len(pictures))))
        rows = self.checked(inputs)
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
        rows = self.checked(rows)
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

    def checked(self, features: Inputs) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(features, dtype=np.float32))
        if rows.shape[1:] != (self.index.width,):
            raise RaysglError(
                f"The models of {self.run} take {self.index.width} features a row, and these have shape {rows.shape}."
            )
        return rows


@dataclass(frozen=True)
class CategoryJudge:
    """A verdict is a row of `Models.score`."""

    models: Models
    threshold: float
    judges_every_page = False

    @property
    def decoding(self) -> Decoding:
        return self.models.backbone.decoding

    @property
    def least_side(self) -> int:
        return self.models.backbone.side

    def judge(self, pictures: Sequence[Image.Image], filed: Sequence[str], device: str) -> list[dict[Any, Any]]:
        backbone = self.models.backbone
        features = embed_squares(backbone, [square_for(backbone, picture) for picture in pictures], device)
        return self.models.score(features, filed, threshold=self.threshold).to_dict("records")

    def worst(self, pages: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        return pages[0]

    def unreadable(self, problem: str, filed: str) -> dict[Any, Any]:
        row = {"score": np.nan, "probability": np.nan, "outlier": 1}
        return row | {"suggested_category": "", "reason": f"{UNREADABLE}: {problem}"}


def _pictures_among(inputs: Inputs) -> list[Picture]:
    """None, if they are features."""
    items = [inputs] if isinstance(inputs, Picture) else inputs
    return list(items) if isinstance(items, list | tuple) and items and isinstance(items[0], Picture) else []
