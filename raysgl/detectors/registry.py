"""The methods that the commands know. A new detector is one entry in METHODS."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from raysgl.detectors.adae import ADAE
from raysgl.detectors.autoencoder import AutoencoderBase, SGLAutoencoder
from raysgl.detectors.base import Detector
from raysgl.detectors.baselines import KNN, LOF, IForest, Mahalanobis
from raysgl.detectors.classifiers import KernelRidge, Logistic
from raysgl.detectors.combination import EnsembleDetector
from raysgl.detectors.defects import DefectDetector
from raysgl.detectors.exposure import ADAEOE
from raysgl.detectors.members import Member
from raysgl.detectors.memory import Memory
from raysgl.detectors.plus import ADAEPlus
from raysgl.detectors.prototypes import PatchADAE
from raysgl.detectors.ramp import ROCSVM, RampOCSVM
from raysgl.detectors.svm import OCSVM, EtaOCSVM, LeastSquares, WeightedOCSVM
from raysgl.detectors.teaching import Examples
from raysgl.detectors.usability import Usual
from raysgl.errors import unknown

ENSEMBLE, EXPOSED = "ensemble", "adae-oe"


@dataclass(frozen=True)
class Method:
    detector: type[Detector]
    description: str
    fixed: Mapping[str, Any] = field(default_factory=dict)  # parameters that no option changes
    default: bool = True  # runs unless --methods says otherwise
    baseline: bool = False  # a plain detector, which the report measures the gain against

    @property
    def neural(self) -> bool:
        """Whether it trains on the stacked trainer, and so has use for a GPU."""
        return issubclass(self.detector, AutoencoderBase)


# A run chooses the first of these that it has.
METHODS = {
    ENSEMBLE: Method(EnsembleDetector, "A weighted sum of the others, chosen on held-out training images"),
    EXPOSED: Method(ADAEOE, "Boosted sparse autoencoders that also learn to fail on negatives"),
    "adae-plus": Method(ADAEPlus, "Sparse autoencoders boosted on the residual, blended with neighbour distances"),
    "adae-sgl": Method(ADAE, "The ADAE paper's boosted autoencoders, with the sparse group lasso"),
    "rocsvm": Method(ROCSVM, "A one-class SVM, after a ramp-loss one has removed the likely outliers"),
    "adae": Method(ADAE, "The ADAE paper's boosted autoencoders, dense", {"lam": 0.0}),
    "ae": Method(SGLAutoencoder, "One dense autoencoder", {"lam": 0.0}, baseline=True),
    "kernel-ridge": Method(KernelRidge, "Kernel ridge regression of the category against its negatives"),
    "logistic": Method(Logistic, "Logistic regression of the category against its negatives"),
    "ocsvm": Method(OCSVM, "The ordinary one-class SVM", baseline=True),
    "weighted-ocsvm": Method(WeightedOCSVM, "A one-class SVM in which far rows count less", default=False),
    "eta-ocsvm": Method(EtaOCSVM, "A one-class SVM that leaves out the rows that fit worst", default=False),
    "ls": Method(LeastSquares, "A least-squares estimate of being normal", default=False, baseline=True),
    "lof": Method(LOF, "The local outlier factor", baseline=True),
    "iforest": Method(IForest, "An isolation forest", baseline=True),
    "knn": Method(KNN, "The distance to the two nearest training images", baseline=True),
    "mahalanobis": Method(Mahalanobis, "The Mahalanobis distance, with a shrunk covariance", baseline=True),
}
CLASSES: dict[str, Any] = {method.detector.__name__: method.detector for method in METHODS.values()}
CLASSES |= {"RampOCSVM": RampOCSVM, "PatchADAE": PatchADAE, "DefectDetector": DefectDetector}
CLASSES |= {"Member": Member, "Usual": Usual, "Memory": Memory, "Examples": Examples}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]


def create(name: str, settings: Mapping[str, Any]) -> Detector:
    """A method's detector, with those of `settings` that it takes and that are not None."""
    method = find_method(name)
    detector = method.detector()
    given = {key: settings[key] for key in detector.get_params(deep=False) if settings.get(key) is not None}
    return detector.set_params(**{**given, **method.fixed})
