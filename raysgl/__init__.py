"""Find what is wrong in your pictures: defects on a line's parts, and wrong pictures in a dataset.

Everything public is named here, and imported when first used.
"""

import importlib
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raysgl.api import (
        clean,
        compare,
        embed,
        evaluate,
        export,
        export_model,
        inspect,
        learn,
        load,
        quarantine,
        restore,
        review,
        score,
        search,
        serve,
        ui,
    )
    from raysgl.detectors.adae import ADAE
    from raysgl.detectors.autoencoder import SGLAutoencoder
    from raysgl.detectors.baselines import KNN, LOF, IForest, Mahalanobis
    from raysgl.detectors.exposure import ADAEOE
    from raysgl.detectors.plus import ADAEPlus
    from raysgl.detectors.prototypes import PatchADAE
    from raysgl.detectors.ramp import ROCSVM, RampOCSVM
    from raysgl.detectors.svm import OCSVM, EtaOCSVM, LeastSquares, WeightedOCSVM
    from raysgl.errors import RaysglError

__version__ = "0.1.0"
__all__ = [
    "ADAE",
    "ADAEOE",
    "KNN",
    "LOF",
    "OCSVM",
    "ROCSVM",
    "ADAEPlus",
    "EtaOCSVM",
    "IForest",
    "LeastSquares",
    "Mahalanobis",
    "PatchADAE",
    "RampOCSVM",
    "RaysglError",
    "SGLAutoencoder",
    "WeightedOCSVM",
    "clean",
    "compare",
    "embed",
    "evaluate",
    "export",
    "export_model",
    "inspect",
    "learn",
    "load",
    "quarantine",
    "restore",
    "review",
    "score",
    "search",
    "serve",
    "ui",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'raysgl' has no attribute {name!r}")
    home = "errors" if name == "RaysglError" else "api" if name.islower() else "detectors.registry"
    with warnings.catch_warnings():  # our dependencies add filters when they are imported
        return getattr(importlib.import_module(f"raysgl.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
