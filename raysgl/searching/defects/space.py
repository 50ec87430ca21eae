"""The ensembles that a search can propose, as points of a unit cube.

Each setting has a few values, so that candidates share members, and a member is fitted once.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from raysgl.data.backbone import Backbone
from raysgl.features.patches import layer_choices
from raysgl.searching.defects.methods import Ensemble, Setting, ensemble_of
from raysgl.searching.options import EvolutionOptions

MOST_MEMBERS = 3
LAMBDAS, MUS = (0.3, 3.0), (0.5, 1.0)


@dataclass(frozen=True)
class Space:
    usual: Setting
    useful_size: float
    backbones: Mapping[str, Backbone]
    sizes: Sequence[int]
    choices: Mapping[str, Sequence[Any]]  # of λ, μ and the units

    @classmethod
    def of(
        cls,
        usual: Setting,
        useful_size: float,
        backbones: Mapping[str, Backbone],
        sizes: Sequence[int],
        options: EvolutionOptions,
    ) -> "Space":
        """A setting has its range's ends, and its usual value as far as the range allows."""
        ranges = {"lam": options.lambda_range or LAMBDAS, "mu": options.mu_range or MUS, "hidden": options.hidden_range}
        within = {
            name: type(getattr(usual, name))(np.clip(getattr(usual, name), ends[0], ends[-1]))
            for name, ends in ranges.items()
        }
        choices = {name: sorted({*ends, within[name]}) for name, ends in ranges.items()}
        return cls(replace(usual, **within), useful_size, backbones, sorted(sizes), choices)

    @property
    def columns(self) -> list[str]:
        return [f"{name} {slot}" for slot in range(MOST_MEMBERS) for name in self._counts()]

    def usual_members(self) -> list[Setting]:
        """One for each backbone and size."""
        return [self._member(name, size, 0) for name, size in itertools.product(self.backbones, self.sizes)]

    def cheapest_members(self) -> list[Setting]:
        fewest = self.choices["hidden"][0]
        return [replace(self._member(name, self.sizes[0], -1), hidden=fewest) for name in self.backbones]

    def candidates_at(self, points: np.ndarray) -> pd.DataFrame:
        """Each cell is the number of a choice."""
        counts = np.tile(list(self._counts().values()), MOST_MEMBERS)
        return pd.DataFrame(np.minimum(points * counts, counts - 1).astype(int), columns=self.columns)

    def ensemble_of(self, candidate: pd.Series) -> Ensemble:
        members = []
        for slot in range(MOST_MEMBERS):
            chosen = {name: int(candidate[f"{name} {slot}"]) for name in self._counts()}
            if chosen["used"] or slot == 0:
                member = self._member(
                    list(self.backbones)[chosen["backbone"]], self.sizes[chosen["size"]], chosen["layers"]
                )
                members.append(replace(member, **{name: values[chosen[name]] for name, values in self.choices.items()}))
        return ensemble_of(members)

    def point_of(self, ensemble: Ensemble) -> np.ndarray:
        """A slot that is not used holds the usual member."""
        numbers = []
        for slot, member in enumerate([*ensemble, *[self.usual] * (MOST_MEMBERS - len(ensemble))]):
            layers = layer_choices(self.backbones[member.backbone])
            numbers += [
                slot < len(ensemble),
                list(self.backbones).index(member.backbone),
                self.sizes.index(member.size),
            ]
            numbers += [layers.index(member.layers)]
            numbers += [values.index(getattr(member, name)) for name, values in self.choices.items()]
        return (np.array(numbers) + 0.5) / np.tile(list(self._counts().values()), MOST_MEMBERS)

    def _counts(self) -> dict[str, int]:
        depths = max(len(layer_choices(backbone)) for backbone in self.backbones.values())
        counts = {"used": 2, "backbone": len(self.backbones), "size": len(self.sizes), "layers": depths}
        return counts | {name: len(values) for name, values in self.choices.items()}

    def _member(self, backbone: str, size: int, depth: int) -> Setting:
        layers = layer_choices(self.backbones[backbone])
        return replace(self.usual, backbone=backbone, size=size, layers=layers[min(depth, len(layers) - 1)])
