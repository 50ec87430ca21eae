"""The methods for defects, and the settings of an ensemble's members."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from raysgl.data.backbone import Backbone
from raysgl.detectors.foreign import Foreign
from raysgl.detectors.members import Recipe
from raysgl.detectors.prototypes import PatchADAE
from raysgl.detectors.registry import ENSEMBLE, create
from raysgl.errors import unknown
from raysgl.features.patches import for_patches
from raysgl.searching.options import TrainingOptions
from raysgl.searching.own_methods import OwnMethod
from raysgl.searching.results import describe_member

PROTOTYPES = "prototypes"
DESCRIPTIONS = {
    ENSEMBLE: "Boosted prototypes at each of its sizes, and autoencoders of the whole picture's layout",
    PROTOTYPES: "The finest member's boosted sparse autoencoders, in which only the nearest unit fires",
    "knn": "The distance to the two nearest of 5,000 good patches",
    "mahalanobis": "A patch's Mahalanobis distance",
    "rocsvm": "ROCSVM on 2,000 good patches",
}
BASELINE_ROWS = {"mahalanobis": 50_000, "rocsvm": 2000}
ROWS, MOST_ROWS = 50_000, 200_000  # that a member learns from
FINE_SIZE = 728  # from here on, a member learns from more rows, and a flaw has fewer patches


@dataclass(frozen=True)
class Setting:
    """Of one member. `size` is the side of a square with the area that a picture is resized to."""

    backbone: str  # its short name
    size: int
    layers: tuple[int, ...]
    lam: float
    mu: float
    hidden: int

    def __str__(self) -> str:
        return describe_member(self.backbone, self.size, self.layers)

    def embedded_by(self, backbones: Mapping[str, Backbone]) -> Backbone:
        return for_patches(backbones[self.backbone], self.size, self.layers)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"layers": list(self.layers)}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Setting":
        return cls(**{**record, "layers": tuple(record["layers"])})


Ensemble = tuple[Setting, ...]  # the finest first


def ensemble_of(settings: Sequence[Setting]) -> Ensemble:
    """Of members that see the same, the first stays."""
    distinct = {(one.backbone, one.size, one.layers): one for one in reversed(settings)}
    return tuple(sorted(distinct.values(), key=lambda one: (-one.size, one.backbone, -one.layers[-1])))


def weights_of(ensemble: Ensemble) -> np.ndarray:
    """By size, since a coarse member blurs what a fine one sees."""
    sizes = np.array([member.size for member in ensemble])
    return sizes / sizes.sum()


def worst_patches_for(ensemble: Ensemble) -> int:
    """A picture is seen so large for flaws that fill a patch or two."""
    return int(np.clip(round(5 * FINE_SIZE / ensemble[0].size), 2, 5))


def check_methods(methods: Sequence[str | OwnMethod]) -> None:
    for method in methods:
        if isinstance(method, str) and method not in DESCRIPTIONS:
            raise unknown("method for defects:", method, DESCRIPTIONS)


def recipe_for(setting: Setting, options: TrainingOptions) -> Recipe:
    detector = PatchADAE(lam=setting.lam, mu=setting.mu, hidden=setting.hidden, n_rounds=options.rounds)
    detector.set_params(epochs=options.epochs, batch_size=options.batch_size)
    rows = int(np.clip(ROWS * (setting.size / FINE_SIZE) ** 2, ROWS, MOST_ROWS))
    return Recipe(detector, rows, has_layout=True, seed=options.seed)


def baseline_recipe(method: str | OwnMethod, seed: int) -> Recipe:
    detector = create(method, {}) if isinstance(method, str) else Foreign(estimator=method.estimator)
    return Recipe(detector, BASELINE_ROWS.get(str(method), 5000), has_layout=False, seed=seed)
