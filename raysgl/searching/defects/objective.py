"""How many defects an ensemble is expected to miss, relative to the usual setting, without a look at the test.

Drawn flaws alone flatter early layers and large sizes. So only those count that the strongest ensemble can see, and
their evidence corrects a prior. `benchmarks/ensembles.py objective` fits such weights, each product left out in turn.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from raysgl.detectors.defects import log_of_worst
from raysgl.detectors.members import LogErrors, Patches, Recipe, fused
from raysgl.searching.defects.methods import Ensemble, Setting, weights_of, worst_patches_for
from raysgl.searching.metrics import auc

# On the logarithm of 1 − AUC, for each unit of a trait. They are round figures, chosen on the eight products.
WEIGHTS = {"size": -0.15, "breadth": -0.3, "earliness": 0.3, "drawn_error": 0.2}
# These are cautions, and not fitted: no validation tells such settings apart.
CAUTIONS = {"coarseness": 0.8, "fewer_units": 0.15, "other_penalty": 0.05, "other_backbone": 0.4, "members": 0.02}
BROADEST = 2.15  # a wider ratio of sizes gains no more, and two backbones gain as much
COARSE_SIZE = 224
VISIBLE = 0.8  # a drawn flaw counts if the strongest ensemble scores it above this share of the good pictures
HALF_TRUSTED_DEFECTS, ENOUGH_GOOD = 20, 18


@dataclass(frozen=True)
class ValidationSet:
    """One product, as one member sees it."""

    learned: list[Patches]
    flaws: np.ndarray  # tokens of drawn flaws in those
    good: list[Patches]
    flawed: list[Patches]  # of the good ones
    defects: list[Patches]


class Validated(NamedTuple):
    """One member's errors on one product."""

    good: list[LogErrors]
    flawed: list[LogErrors]
    defects: list[LogErrors]
    sparsity: Mapping[str, float]
    weights: int


def validate(validation: ValidationSet, recipe: Recipe, *, device: str = "cpu") -> Validated:
    """A worker's task."""
    (member,) = recipe.on(device).fit(validation.learned, validation.flaws, [np.arange(len(validation.learned))])
    good, flawed, defects = (
        list(map(member.log_errors, some)) for some in (validation.good, validation.flawed, validation.defects)
    )
    return Validated(good, flawed, defects, getattr(member.patches, "sparsity_", {}), member.weight_count)


class Scores(NamedTuple):
    good: np.ndarray
    flaws: np.ndarray  # each drawn flaw counts as a picture of its own
    defects: np.ndarray


class Evidence:
    """One product's. `masks` are the flawed patches of its flawed pictures, on any grid."""

    def __init__(
        self, validated: Mapping[Setting, Validated], masks: Sequence[np.ndarray], strongest: Ensemble
    ) -> None:
        self._validated = validated
        self._flaws = [ndimage.label(ndimage.binary_dilation(mask)) for mask in masks]
        scores = self._scores(strongest)
        self._is_visible = scores.flaws > np.quantile(scores.good, VISIBLE)
        self.good_count, self.defect_count = len(scores.good), len(scores.defects)

    def areas(self, ensemble: Ensemble) -> tuple[float, float]:
        """The AUC on the visible drawn flaws, and on the real defects. Without any, it is 1."""
        good, flaws, defects = self._scores(ensemble)
        of_flaws, of_defects = (auc(good, bad) if len(bad) else 1.0 for bad in (flaws[self._is_visible], defects))
        return of_flaws, of_defects

    def _scores(self, ensemble: Ensemble) -> Scores:
        members, weights, worst = (
            [self._validated[one] for one in ensemble],
            weights_of(ensemble),
            worst_patches_for(ensemble),
        )

        def maps(sort: str) -> list[np.ndarray]:
            by_member = (getattr(member, sort) for member in members)
            return [fused(errors, weights).patches for errors in zip(*by_member, strict=True)]

        good, defects = (
            np.array([log_of_worst(one.ravel(), worst) for one in maps(sort)]) for sort in ("good", "defects")
        )
        flaws = []
        for errors, (labels, count) in zip(maps("flawed"), self._flaws, strict=True):
            own = _on_grid(labels, errors.shape)
            within = (errors[own == number] for number in range(1, count + 1))
            flaws += [log_of_worst(some, worst) if len(some) else np.median(good) for some in within]
        return Scores(good, np.array(flaws), defects)


def _on_grid(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(labels.shape, shape, strict=True)
    )
    return labels[rows][:, columns]


def traits_of(ensemble: Ensemble, usual: Setting, useful_size: float) -> dict[str, float]:
    """All are 0 for the usual setting. Past `useful_size`, a larger size shows no more."""
    weights, sizes = weights_of(ensemble), np.minimum([member.size for member in ensemble], useful_size)
    is_usual = np.array([member.backbone == usual.backbone for member in ensemble])
    is_mixed = len({member.backbone for member in ensemble}) > 1
    earliness = [(usual.layers[-1] - member.layers[-1]) / 4 for member in ensemble] * is_usual
    fewer_units = [max(0, np.log(usual.hidden / member.hidden)) for member in ensemble]
    other_penalty = [
        abs(np.log((member.lam + 0.01) / (usual.lam + 0.01))) + abs(member.mu - usual.mu) for member in ensemble
    ]
    return {
        "size": float(weights @ np.log(sizes / min(usual.size, useful_size))),
        "breadth": float(np.log(BROADEST if is_mixed else min(sizes.max() / sizes.min(), BROADEST))),
        "earliness": float(weights @ earliness),
        "coarseness": float(np.sqrt(weights) @ np.log(min(COARSE_SIZE, usual.size) / sizes).clip(0)),
        "fewer_units": float(weights @ fewer_units),
        "other_penalty": float(weights @ other_penalty),
        "other_backbone": float(weights @ ~is_usual) ** 2,
        "members": len(ensemble) - 1,
    }


def log_error_ratio(area: float, usual_area: float) -> float:
    """Near 1, an AUC from a few pictures says little."""
    return float(np.log((1.03 - area) / (1.03 - usual_area)))


def relative_error(
    traits: Mapping[str, float], ensemble: Ensemble, usual: Setting, evidence: Sequence[Evidence]
) -> float:
    log_error = sum(weight * traits.get(name, 0) for name, weight in (WEIGHTS | CAUTIONS).items())
    for product in evidence:
        of_flaws, of_defects = map(log_error_ratio, product.areas(ensemble), product.areas((usual,)))
        trust = min(1, product.good_count / ENOUGH_GOOD) / len(evidence)
        real_weight = product.defect_count / (product.defect_count + HALF_TRUSTED_DEFECTS)
        log_error += trust * (WEIGHTS["drawn_error"] * of_flaws + real_weight * of_defects)
    return float(np.exp(log_error))
