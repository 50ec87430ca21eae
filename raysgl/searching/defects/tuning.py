"""The search for defects: λ, μ, the units, the layers and the picture's size, against time and model size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage

from raysgl.compute.work import Shared, Task, result
from raysgl.data.backbone import Backbone
from raysgl.detectors.base import learn_together
from raysgl.detectors.defects import WORST_PATCHES, Patches, log_of_worst, patch_errors, sampled_rows
from raysgl.detectors.prototypes import PatchADAE
from raysgl.features.patches import for_patches, layer_choices
from raysgl.features.tokens import PatchEmbedding, TokenStore
from raysgl.runs.session import Session
from raysgl.searching.defects.augmentation import AugmentedPicture, flawed_tokens
from raysgl.searching.defects.methods import USUAL, Setting, prototypes_for
from raysgl.searching.defects.products import Product
from raysgl.searching.evolution.generations import Advance, Problem, Search, Variable, evolve, with_choice
from raysgl.searching.metrics import auc
from raysgl.searching.options import EvolutionOptions

VALIDATING_PRODUCTS = 3
MOST_LEARNED, MOST_HELD_OUT, MOST_FLAWED, MOST_DEFECTS = 36, 18, 12, 20  # pictures of a product
ROWS = 24_000
USUAL_SIZE, OTHER_SIZES = 364, (280 / 364, 448 / 364)
MOST_SHRUNK, LARGEST_SIZE = 2.8, 1456  # a larger picture is seen larger, so that small flaws stay visible
LAMBDAS = (0.1, 6.0)
# Synthetic flaws flatter early layers and large sizes. Other layers, or another size, must gain this much AUC each.
CAUTION, CAUTION_WITH_DEFECTS = 0.05, 0.02
TOLERANCE = 0.005  # the knee is the cheapest point whose error is this near to the best
TIME_SHARE = 0.75  # of the cost. The rest is the model's size
MEASURES = ("error", "complexity", "neuron_sparsity", "weight_sparsity", "validation_auc", "seconds", "weights")


def sizes_for(products: Sequence[Product], stride: int) -> list[int]:
    """The usual one first."""
    usual = np.clip(np.median([product.side for product in products]) / MOST_SHRUNK, USUAL_SIZE, LARGEST_SIZE)
    return [stride * round(usual * factor / stride) for factor in (1, *OTHER_SIZES)]


@dataclass(frozen=True)
class _Plan:
    """The views of one product that validate a candidate."""

    learned: list[AugmentedPicture]
    learned_flaws: list[AugmentedPicture]
    good: list[AugmentedPicture]
    flawed: list[AugmentedPicture]
    defects: list[AugmentedPicture]

    @classmethod
    def of(cls, product: Product, seed: int) -> "_Plan":
        held = min(MOST_HELD_OUT, max(1, len(product.train) // 3))
        good, learned = product.train[:held], product.train[held : held + MOST_LEARNED]
        return cls(
            [AugmentedPicture(picture) for picture in learned],
            [AugmentedPicture(picture, seed) for picture in learned[:MOST_FLAWED]],
            [AugmentedPicture(picture) for picture in [*good, *product.good[:MOST_HELD_OUT]]],
            [AugmentedPicture(picture, seed) for picture in good[:MOST_FLAWED]],
            [AugmentedPicture(picture) for picture in product.defects[:MOST_DEFECTS]],
        )


@dataclass(frozen=True)
class ValidationSet:
    rows: np.ndarray
    flaws: np.ndarray
    good: list[Patches]
    flawed: list[PatchEmbedding]
    defects: list[Patches]

    def auc_of(self, detector: PatchADAE) -> float:
        """Each synthetic flaw counts as a picture of its own. Real defects, if there are any, count as much as all."""
        good, defects = ([_score(patch_errors(detector, one)) for one in some] for some in (self.good, self.defects))
        flaws = []
        for seen in self.flawed:
            errors = patch_errors(detector, seen.patches)
            regions, count = ndimage.label(ndimage.binary_dilation(seen.is_masked))
            flaws += [_score(errors[regions == number]) for number in range(1, count + 1)]
        return float(np.mean([auc(np.array(good), np.array(bad)) for bad in (flaws, defects) if bad] or [0.5]))


def _score(errors: np.ndarray) -> float:
    return float(log_of_worst(errors, WORST_PATCHES))


def validate(
    validation: ValidationSet, settings: Sequence[Setting], options: EvolutionOptions, *, device: str
) -> list[list[float]]:
    """A worker's task: for each setting, its AUC, its two sparsities and its weights. They train as one stack."""
    detectors = [prototypes_for(setting, options, device) for setting in settings]
    learn_together(detectors, [validation.rows] * len(settings), [validation.flaws] * len(settings), options.seed)
    return [[validation.auc_of(one), *one.sparsity_.values(), one.weight_count] for one in detectors]


class Tuner:
    def __init__(
        self,
        products: Sequence[Product],
        backbone: Backbone,
        usual: Setting,
        sizes: Sequence[int],
        options: EvolutionOptions,
        session: Session,
        store: TokenStore,
    ) -> None:
        self._backbone, self._usual, self._options, self._session, self._store = (
            backbone,
            usual,
            options,
            session,
            store,
        )
        self._plans = [_Plan.of(product, options.seed) for product in products]
        self._sizes, self._layers = sorted(sizes), sorted(layer_choices(backbone), key=lambda layers: layers[::-1])
        self._variables = [
            Variable("lambda", options.lambda_range or LAMBDAS),
            Variable("mu", options.mu_range or (0, 1), logarithmic=False),
            Variable("hidden", options.hidden_range),
            Variable("layer_choice", (0, len(self._layers) - 1e-9), logarithmic=False),
            Variable("size_choice", (0, len(self._sizes) - 1e-9), logarithmic=False),
        ]
        held_out = sum(len(plan.good) for plan in self._plans)
        has_defects = any(plan.defects for plan in self._plans)
        self._caution = (CAUTION_WITH_DEFECTS if has_defects else CAUTION) * max(1, MOST_HELD_OUT / held_out) ** 0.5

    def tune(self) -> Search:
        problem = Problem(
            variables=["lambda", "mu", "hidden", "first_layer", "last_layer", "size"],
            candidates_at=self._candidates_at,
            measures=MEASURES,
            measure=self._measure,
            plateau=0.002,
            most_generations=3,
            most_complex=2,
            first=self._first_points(),
            dimensions=len(self._variables),
        )
        found = evolve(problem, self._options, self._session)
        knee = int(np.flatnonzero(found.front["error"] <= found.front["error"].min() + TOLERANCE)[-1])
        return replace(found, front=with_choice(found.front, knee, self._options.pick))

    def _first_points(self) -> list[np.ndarray]:
        """The defaults, and the same with fewer units."""
        usual = self._usual
        choices = [self._layers.index(tuple(usual.layers)) + 0.5, self._sizes.index(usual.size) + 0.5]
        return [
            np.array(list(map(Variable.share_of, self._variables, [usual.lam, usual.mu, hidden, *choices])))
            for hidden in (usual.hidden, 0.7 * usual.hidden)
        ]

    def _candidates_at(self, points: np.ndarray) -> pd.DataFrame:
        lam, mu, hidden, layers, sizes = map(Variable.at, self._variables, points.T)
        chosen = [self._layers[int(choice)] for choice in layers]
        table = pd.DataFrame({"lambda": lam, "mu": mu, "hidden": hidden.round().astype(int)})
        table = table.assign(first_layer=list(map(min, chosen)), last_layer=list(map(max, chosen)))
        return table.assign(size=[self._sizes[int(choice)] for choice in sizes])

    def _measure(self, generation: pd.DataFrame, advance: Advance) -> list[list[float]]:
        settings = [setting_of(row) for _, row in generation.iterrows()]
        every_layer = sorted({layer for layers in self._layers for layer in layers})
        views = [view for plan in self._plans for some in vars(plan).values() for view in some]
        for size in sorted(set(generation["size"])):
            self._store.embed(for_patches(self._backbone, size, every_layer), views)
        tasks = []
        for numbers in generation.groupby(["first_layer", "last_layer", "size"]).indices.values():
            stack = [settings[number] for number in numbers]
            backbone = for_patches(self._backbone, stack[0].size, stack[0].layers)
            for product, plan in enumerate(self._plans):
                validation = Shared(partial(self._validation_set, plan, backbone), once=True)
                tasks.append(
                    Task((product, numbers), validate, (validation, stack, self._options), len(stack), gpu=True)
                )
        measured = np.zeros((len(self._plans), len(settings), 4))
        for (product, numbers), outcome in self._session.pool.map(tasks):
            measured[product, numbers] = result(outcome, "The search")
            advance(len(numbers) if product == 0 else 0)
        return [
            self._measures(setting, *values) for setting, values in zip(settings, measured.mean(axis=0), strict=True)
        ]

    def _measures(self, setting: Setting, area: float, neurons: float, zeros: float, weights: float) -> list[float]:
        usual = self._usual
        departures = (tuple(setting.layers) != tuple(usual.layers)) + (setting.size != usual.size)
        usual_weights = usual.hidden * self._options.rounds * USUAL.n_components
        cost = TIME_SHARE * self._seconds(setting) / self._seconds(usual) + (1 - TIME_SHARE) * weights / usual_weights
        return [
            1 - area + self._caution * departures,
            cost,
            neurons,
            zeros,
            area,
            self._seconds(setting),
            round(weights),
        ]

    def _seconds(self, setting: Setting) -> float:
        return for_patches(self._backbone, setting.size, setting.layers).seconds

    def _validation_set(self, plan: _Plan, backbone: Backbone) -> ValidationSet:
        def patches(views: list[AugmentedPicture]) -> list[Patches]:
            return [self._store.read(backbone, view).patches for view in views]

        return ValidationSet(
            sampled_rows(patches(plan.learned), ROWS, self._options.seed),
            flawed_tokens(self._store, backbone, plan.learned_flaws),
            patches(plan.good),
            [self._store.read(backbone, view) for view in plan.flawed],
            patches(plan.defects),
        )


def setting_of(candidate: pd.Series) -> Setting:
    layers = tuple(range(int(candidate["first_layer"]), int(candidate["last_layer"]) + 1))
    lam, mu = float(candidate["lambda"]), float(candidate["mu"])
    return Setting(lam, mu, int(candidate["hidden"]), layers, int(candidate["size"]))
