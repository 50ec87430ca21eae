"""The methods that the commands know. A new detector is one entry in METHODS."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from raysgl.detectors.adae import ADAE
from raysgl.detectors.autoencoder import AutoencoderBase, SGLAutoencoder
from raysgl.detectors.base import Detector
from raysgl.detectors.baselines import KNN, LOF, IForest, Mahalanobis
from raysgl.detectors.classifiers import KernelRidge, Logistic
from raysgl.detectors.exposure import ADAEOE
from raysgl.detectors.plus import ADAEPlus
from raysgl.detectors.ramp import ROCSVM, RampOCSVM
from raysgl.detectors.svm import OCSVM, EtaOCSVM, LeastSquares, WeightedOCSVM
from raysgl.errors import unknown


@dataclass(frozen=True)
class Method:
    detector: type[Detector]
    fixed: Mapping[str, Any] = field(default_factory=dict)  # parameters that no option changes
    default: bool = True  # runs unless --methods says otherwise
    saved: bool = False  # its models go into RUN/models

    @property
    def neural(self) -> bool:
        """Whether it trains on the stacked trainer, and so has use for a GPU."""
        return issubclass(self.detector, AutoencoderBase)


# `score` prefers the saved methods in this order.
METHODS = {
    "adae-plus": Method(ADAEPlus, saved=True),
    "adae-sgl": Method(ADAE, saved=True),
    "adae": Method(ADAE, {"lam": 0.0}),
    "ae": Method(SGLAutoencoder, {"lam": 0.0}),
    "rocsvm": Method(ROCSVM, saved=True),
    "ocsvm": Method(OCSVM),
    "weighted-ocsvm": Method(WeightedOCSVM, default=False),
    "eta-ocsvm": Method(EtaOCSVM, default=False),
    "ls": Method(LeastSquares, default=False),
    "lof": Method(LOF),
    "iforest": Method(IForest),
    "knn": Method(KNN),
    "mahalanobis": Method(Mahalanobis),
    "adae-oe": Method(ADAEOE),
    "logistic": Method(Logistic),
    "kernel-ridge": Method(KernelRidge),
}
CLASSES = {method.detector.__name__: method.detector for method in (Method(RampOCSVM), *METHODS.values())}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]


def create(name: str, settings: Mapping[str, Any]) -> Detector:
    """A method's detector, with those of `settings` that it takes and that are not None."""
    method = find_method(name)
    detector = method.detector()
    given = {key: settings[key] for key in detector.get_params() if settings.get(key) is not None}
    return detector.set_params(**{**given, **method.fixed})
