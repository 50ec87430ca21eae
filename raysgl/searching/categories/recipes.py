"""What to train under a method's name."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import joblib

from raysgl.detectors.base import Detector
from raysgl.detectors.combination import EnsembleDetector
from raysgl.detectors.foreign import Foreign
from raysgl.detectors.registry import ENSEMBLE, EXPOSED, METHODS, create
from raysgl.searching.logs import settings_of, weight_params
from raysgl.searching.options import DetectorOptions, Penalty
from raysgl.searching.own_methods import OwnMethod
from raysgl.searching.records import Weights
from raysgl.searching.summaries import chosen_method

# A search for detection validates only adae-oe, whose λ would leave the autoencoders without negatives no weights.
ONE_CLASS_PENALTY = {"lam": 0.25, "mu": 0.3}

Setting = tuple[float, int]  # a share of planted outliers, and a repeat


@dataclass(frozen=True)
class Recipe:
    name: str  # in the tables
    method: str | OwnMethod
    options: DetectorOptions
    penalty: Penalty
    saved: bool = True
    weights: Mapping[Setting, Weights] = field(default_factory=dict)  # for the ensemble

    @classmethod
    def of(cls, method: str | OwnMethod, options: DetectorOptions, penalty: Penalty) -> "Recipe":
        return cls(str(method), method, options, penalty, saved=isinstance(method, str))

    def at_defaults(self) -> "Recipe":
        """The same method without what the search chose."""
        once = self.options.model_copy(update={"repeats": 1, "train_outliers": self.options.train_outliers[:1]})
        return replace(self, name=f"{self.name} at the defaults", options=once, penalty=Penalty(), saved=False)

    @property
    def key(self) -> list[str]:
        """In the journal. A user's detector with other parameters is other work."""
        if isinstance(self.method, OwnMethod):
            return [self.name, joblib.hash(repr(self.method.estimator))]
        return [self.name, *([joblib.hash(sorted(self.weights.items()))] if self.weights else [])]

    @property
    def neural(self) -> bool:
        names = {name for weights in self.weights.values() for name in weights} or {str(self.method)}
        return any(name in METHODS and METHODS[name].neural for name in names)

    @property
    def is_served(self) -> bool:
        return self.name == chosen_method(list(map(str, self.options.methods or ())))

    @property
    def settings(self) -> dict[str, Any]:
        """Of the model that is saved, for MLflow."""
        first = (self.options.train_outliers[0], 0)
        if self.method == ENSEMBLE:
            return weight_params(self.weights[first])
        return settings_of(self.detector(first, self.options.seed, "cpu"))

    def detector(self, setting: Setting, seed: int, device: str) -> Detector:
        if isinstance(self.method, OwnMethod):
            normalize = "auto" if self.options.normalize is None else self.options.normalize
            return Foreign(estimator=self.method.estimator, normalize=normalize, random_state=seed)
        detector = self._created(self.method, seed, device)
        if self.method == ENSEMBLE:
            assert isinstance(detector, EnsembleDetector)
            detector.members = [self._created(name, seed, device) for name in self.weights[setting]]
            detector.weights = list(self.weights[setting].values())
        return detector

    def _created(self, name: str, seed: int, device: str) -> Detector:
        options, point = self.options, self.penalty.point
        settings: dict[str, Any] = dict(options) | {"lam": self.penalty.lam, "mu": self.penalty.mu}
        settings |= {"n_rounds": options.rounds, "device": device, "random_state": seed}
        if name == EXPOSED:
            settings |= {"n_rounds": math.ceil(options.rounds / 4), "negative_weight": self.penalty.negative_weight}
        if point:
            settings |= asdict(point) if name == EXPOSED else ONE_CLASS_PENALTY
        return create(name, settings)
