"""Judging new images with a run's models."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image

from raysgl.data import backbones, images
from raysgl.data.dataset import category_name
from raysgl.data.embedding import CPU_BATCH, embed_squares
from raysgl.detectors.autoencoder import AutoencoderBase
from raysgl.detectors.base import Detector
from raysgl.detectors.registry import CLASSES
from raysgl.detectors.saving import from_bytes
from raysgl.errors import RaysglError, unknown
from raysgl.numerics import squared_norms, unit_rows
from raysgl.scoring import store
from raysgl.scoring.odds import Scale, probability
from raysgl.storage.run import INDEX, RunFolder

if TYPE_CHECKING:
    import torch

PRIOR = 0.1  # the share of outliers that is assumed among new images
SHORTLIST = 3  # an image meets the models of this many categories, the nearest by centre

# Features, a row per image; or PIL images, their files' bytes or their paths; or one of those.
Inputs = Any
_Picture = Image.Image | bytes | str | os.PathLike


def load(run: "str | os.PathLike[str]", *, method: str | None = None) -> "Models":
    """A run's models, by category. `method` picks among the saved ones; the default is the one that `score` uses."""
    return Models(RunFolder(os.path.expanduser(run)), method)


class CategoryModel:
    """One category's model. `detector` is the fitted scikit-learn estimator."""

    def __init__(self, models: "Models", category: str, detector: Detector, scale: Scale) -> None:
        self._models, self._scale, self.category, self.detector = models, scale, category, detector

    def score(self, inputs: Inputs) -> np.ndarray:
        """The `score` column of `raysgl score`: higher is stranger."""
        return self._scale.z(-self.detector.score_samples(self._models._features(inputs)))

    def probability(self, inputs: Inputs) -> np.ndarray:
        """The `probability` column: that an image does not belong in this category."""
        return self._probability(self.score(inputs))

    def to_torch(self) -> "torch.nn.Module":
        """The pruned model, from features to `score`."""
        if not isinstance(self.detector, AutoencoderBase):
            raise RaysglError(
                f"{type(self.detector).__name__} is not a network. Load the method adae-plus or adae-sgl."
            )
        return self.detector.to_torch().standardised(self._scale.centre, self._scale.spread)

    def _probability(self, score: np.ndarray) -> np.ndarray:
        return probability(self._scale.evidence(score), PRIOR)


class Models(Mapping[str, CategoryModel]):
    """A mapping from each category to its model. Models are read when first used."""

    def __init__(self, run: RunFolder, method: str | None = None) -> None:
        if not run.exists(INDEX):
            raise RaysglError(
                f"{run} holds no models. Give a finished clean run, or a search with adae-plus, adae-sgl or rocsvm."
            )
        index = run.read_json(INDEX, store.FORMAT)
        self.method: str = method or index["method"]
        self._entries = {
            name: saved[self.method] for name, saved in index["categories"].items() if self.method in saved
        }
        if not self._entries:
            raise unknown("saved method", self.method, next(iter(index["categories"].values())))
        self._run, self._width, self._backbone_record = run, index["width"], index["backbone"]
        self._loaded: dict[str, CategoryModel] = {}

    def __getitem__(self, category: object) -> CategoryModel:
        name = category_name(category)
        if name not in self._loaded:
            entry = self._entries[name]
            detector = from_bytes(self._run.read(f"models/{entry['file']}"), entry["file"], CLASSES)
            self._loaded[name] = CategoryModel(self, name, detector, Scale(**entry["scale"]))
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<{len(self)} {self.method} models of {self._run}>"

    def score(
        self, inputs: Inputs, category: Sequence[object] | None = None, *, threshold: float = 0.5
    ) -> pd.DataFrame:
        """Judge each image against its category or, if that is missing or unknown, against those it is nearest."""
        rows, names = self._features(inputs), np.array([*self, ""], dtype=object)
        numbers = {name: number for number, name in enumerate(self)}
        filed = [""] * len(rows) if category is None else category
        own = np.array([numbers.get(category_name(name), -1) for name in filed], dtype=int)
        if len(own) != len(rows):
            raise RaysglError(f"Got {len(rows)} images and {len(own)} categories. Give one category for each image.")
        score, chance = self._judge(rows, own)

        # Only the unfiled and the flagged need a look elsewhere. The nearest category that an image fits is its best.
        lost = np.flatnonzero((own < 0) | (chance >= threshold))
        best, fits = np.full(len(rows), -1), np.zeros(len(rows), dtype=bool)
        for rank, choice in enumerate(self._nearest(rows[lost]).T if len(lost) else []):
            there, doubt = self._judge(rows[lost], np.where(fits[lost], -1, choice))
            take = (doubt < threshold) | (rank == 0)
            best[lost[take]], fits[lost[take]] = choice[take], doubt[take] < threshold
            take &= own[lost] < 0
            score[lost[take]], chance[lost[take]] = there[take], doubt[take]

        outlier = chance >= threshold
        reason = np.select(
            [outlier & (own < 0), outlier & fits, outlier], ["fits no category", "misfiled", "unlike its category"], ""
        )
        return pd.DataFrame(
            {
                "score": score,
                "probability": chance,
                "outlier": outlier.astype(int),
                "suggested_category": names[np.where((own < 0) | fits, best, -1)],
                "reason": reason,
            }
        )

    def _judge(self, rows: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score and probability under the category with that number; NaN for -1."""
        names, score, chance = list(self), np.full(len(rows), np.nan), np.full(len(rows), np.nan)
        for number in np.unique(numbers[numbers >= 0]):
            model, chosen = self[names[number]], numbers == number
            score[chosen] = model.score(rows[chosen])
            chance[chosen] = model._probability(score[chosen])
        return score, chance

    def _nearest(self, rows: np.ndarray) -> np.ndarray:
        scalers = [model.detector.scaler_ for model in self.values()]
        if not any(scaler.mean.any() for scaler in scalers):  # trained without centring: ask every model
            return np.argsort([model.score(rows) for model in self.values()], axis=0).T[:, :SHORTLIST]
        centres = np.stack([scaler.mean for scaler in scalers])
        if scalers[0].normalize:
            rows, centres = unit_rows(rows), unit_rows(centres)
        return np.argsort(squared_norms(centres) - 2 * rows @ centres.T, axis=1)[:, :SHORTLIST]

    @cached_property
    def _backbone(self) -> backbones.Backbone:
        if self._backbone_record is None:
            raise RaysglError(
                f"{self._run} was trained on ready-made features. Give features of the same kind, not images."
            )
        return backbones.from_record(self._backbone_record)

    def _features(self, inputs: Inputs) -> np.ndarray:
        items = [inputs] if isinstance(inputs, _Picture) else inputs
        if isinstance(items, list | tuple) and items and isinstance(items[0], _Picture):
            batches = (items[start : start + CPU_BATCH] for start in range(0, len(items), CPU_BATCH))
            items = np.concatenate([embed_squares(self._backbone, list(map(self._square, batch))) for batch in batches])
        rows = np.atleast_2d(np.asarray(items, dtype=np.float32))
        if rows.shape[1:] != (self._width,):
            raise RaysglError(
                f"The models of {self._run} take {self._width} features a row, and these have shape {rows.shape}."
            )
        return rows

    def _square(self, item: Any) -> np.ndarray:
        side = self._backbone.side
        try:
            if isinstance(item, Image.Image):
                image = images.as_seen(item)
            else:
                image, _ = images.decode(item if isinstance(item, bytes) else images.read_file(str(item)), side)
        except (images.UnreadableError, OSError) as error:
            raise RaysglError(f"Cannot use {'an image' if isinstance(item, bytes) else item}: {error}.") from error
        return images.centre_square(image, side)
