"""The methods for defects, and the settings that a search chooses among."""

from collections.abc import Sequence
from dataclasses import dataclass

from raysgl.detectors.base import Detector
from raysgl.detectors.defects import DefectDetector
from raysgl.detectors.foreign import Foreign
from raysgl.detectors.prototypes import PatchADAE
from raysgl.detectors.registry import ENSEMBLE, create
from raysgl.errors import unknown
from raysgl.searching.options import TrainingOptions
from raysgl.searching.own_methods import OwnMethod

PROTOTYPES = "prototypes"
DESCRIPTIONS = {
    ENSEMBLE: "The boosted prototypes, and an autoencoder of the whole picture, on screened training pictures",
    PROTOTYPES: "Boosted sparse autoencoders in which only the nearest unit fires",
    "knn": "The distance to the two nearest of 5,000 good patches",
    "mahalanobis": "A patch's Mahalanobis distance",
    "rocsvm": "ROCSVM on 2,000 good patches",
}
BASELINE_ROWS = {"mahalanobis": 50_000, "rocsvm": 2000}
USUAL = PatchADAE()


@dataclass(frozen=True)
class Setting:
    """A point of the search. `size` is the side of a square with the area that a picture is resized to."""

    lam: float
    mu: float
    hidden: int
    layers: Sequence[int]
    size: int


def check_methods(methods: Sequence[str | OwnMethod]) -> None:
    for method in methods:
        if isinstance(method, str) and method not in DESCRIPTIONS:
            raise unknown("method for defects:", method, DESCRIPTIONS)


def prototypes_for(setting: Setting, options: TrainingOptions, device: str) -> PatchADAE:
    training = {"n_rounds": options.rounds, "epochs": options.epochs, "batch_size": options.batch_size}
    return PatchADAE(lam=setting.lam, mu=setting.mu, hidden=setting.hidden, device=device).set_params(**training)


def detector_for(method: str | OwnMethod, setting: Setting, options: TrainingOptions, device: str) -> DefectDetector:
    if method == ENSEMBLE:
        return DefectDetector(patch_detector=prototypes_for(setting, options, device), random_state=options.seed)
    alone = DefectDetector(patch_detector=USUAL, layout_weight=0, screen=False, random_state=options.seed)
    if method == PROTOTYPES:
        return alone.set_params(patch_detector=prototypes_for(setting, options, device))
    baseline: Detector = create(method, {}) if isinstance(method, str) else Foreign(estimator=method.estimator)
    return alone.set_params(patch_detector=baseline, most_rows=BASELINE_ROWS.get(str(method), 5000))
