"""The search for defects: NSGA-II over ensembles, for the fewest misses in the least time."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from raysgl.compute.work import Shared, Task, result
from raysgl.features.patches import layer_choices
from raysgl.runs.session import Session
from raysgl.searching.defects import objective, sizes
from raysgl.searching.defects.augmentation import AugmentedPicture, Views, blocks_along
from raysgl.searching.defects.methods import Ensemble, Setting, ensemble_of, recipe_for
from raysgl.searching.defects.objective import Evidence, Validated, ValidationSet
from raysgl.searching.defects.products import Product
from raysgl.searching.defects.space import Space
from raysgl.searching.defects.timing import Timings
from raysgl.searching.evolution.front import front_of
from raysgl.searching.evolution.generations import OBJECTIVES, Advance, Problem, Search, evolve, with_choice
from raysgl.searching.options import SearchOptions

VALIDATING_PRODUCTS = 3
MOST_LEARNED, MOST_HELD_OUT, MOST_FLAWED, MOST_DEFECTS = 30, 18, 12, 20  # pictures of a product, at the usual sizes
FEWEST = 4
ROWS = 24_000
MOST_TIME = 2.5  # without a budget, times the usual setting's
TOLERANCE = 0.03  # errors that are this near, as a share, cannot be told apart
MEASURES = ("error", "complexity", "neuron_sparsity", "weight_sparsity", "validation_auc", "milliseconds", "weights")


@dataclass(frozen=True)
class _Plan:
    """The pictures of one product that validate a member."""

    learned: list[AugmentedPicture]
    learned_flaws: list[AugmentedPicture]
    good: list[AugmentedPicture]
    flawed: list[AugmentedPicture]
    defects: list[AugmentedPicture]

    @classmethod
    def of(cls, product: Product, views: Views, seed: int) -> "_Plan":
        """Large pictures have more patches and flaws each, so fewer are taken."""
        area = blocks_along(views.flaw_side) ** 2
        most_learned, most_held_out = (max(FEWEST, count // area) for count in (MOST_LEARNED, MOST_HELD_OUT))
        held, flawed = min(most_held_out, max(1, len(product.train) // 3)), max(1, MOST_FLAWED // area)
        good, learned = product.train[:held], product.train[held : held + most_learned]
        return cls(
            views.plain(learned),
            views.flawed(learned[:flawed], seed),
            views.plain([*good, *product.good[:most_held_out]]),
            views.flawed(good[:flawed], seed),
            views.plain(product.defects[:MOST_DEFECTS]),
        )


class Tuner:
    def __init__(
        self,
        products: Sequence[Product],
        space: Space,
        views: Views,
        timings: Timings,
        options: SearchOptions,
        session: Session,
    ) -> None:
        self._space, self._views, self._timings, self._options, self._session = space, views, timings, options, session
        self._products = products
        self._plans = [_Plan.of(product, views, options.seed) for product in products]
        self._validated: list[dict[Setting, Validated]] = [{} for _ in products]
        self._usual_time = timings.milliseconds((space.usual,))
        self._limit = options.budget or MOST_TIME * self._usual_time

    def tune(self) -> tuple[Search, Ensemble]:
        problem = Problem(
            journal="ensembles",
            variables=self._space.columns,
            candidates_at=self._space.candidates_at,
            measures=MEASURES,
            measure=self._measure,
            plateau=0.005,
            patience=1,
            most_generations=6,
            most_error=3,
            most_complex=4,
            first=list(map(self._space.point_of, self._first_ensembles())),
            dimensions=len(self._space.columns),
        )
        found = evolve(problem, self._options, self._session)
        candidates = found.candidates
        ensembles = [self._space.ensemble_of(row) for _, row in candidates.iterrows()]
        table = pd.DataFrame(map(_described, ensembles)).join(candidates[[*MEASURES, "generation"]])
        knee = self._knee(table)
        on_front = front_of(table[OBJECTIVES].to_numpy()).tolist()
        on_front = sorted({*on_front, knee}, key=table["error"].__getitem__)
        front = self._with_choice(table.loc[on_front].drop(columns="generation"), on_front.index(knee))
        picked = ensembles[on_front[int(front["picked"].argmax())]]
        return replace(found, candidates=table, front=front), picked

    def _knee(self, candidates: pd.DataFrame) -> int:
        """The best within the time. Of those that cannot be told from it, the broadest blend, and then the best."""
        within = candidates[candidates["milliseconds"] <= max(self._limit, candidates["milliseconds"].min())]
        near = within[within["error"] <= (1 + TOLERANCE) * within["error"].min()]
        return int(near.sort_values(["scales", "error"], ascending=[False, True], kind="stable").index[0])

    def _with_choice(self, front: pd.DataFrame, knee: int) -> pd.DataFrame:
        """No pick is over the budget."""
        front = with_choice(front.reset_index(drop=True), knee, self._options.pick)
        if front["milliseconds"][front["picked"] == 1].item() > (self._options.budget or np.inf):
            return front.assign(picked=front["knee"])
        return front

    def _first_ensembles(self) -> list[Ensemble]:
        """Lone members and pairs with the usual penalty. Those that the prior likes best within the time come first."""
        space = self._space
        lone = [(member,) for member in space.usual_members()]
        pairs = [ensemble_of([*one, *other]) for one, other in itertools.combinations(lone, 2)]
        self._timings.measure([member for (member,) in lone])
        if self._timings.milliseconds(min(lone, key=self._timings.milliseconds)) > self._limit:
            lone += [(member,) for member in space.cheapest_members()]

        def prior(ensemble: Ensemble) -> float:
            return objective.relative_error(self._traits(ensemble), ensemble, space.usual, [])

        ranked = sorted([*lone, *pairs], key=lambda one: (self._timings.milliseconds(one) > self._limit, prior(one)))
        return list(dict.fromkeys([ranked[0], (space.usual,), *lone, min(ranked, key=prior), *ranked]))

    def _measure(self, generation: pd.DataFrame, advance: Advance) -> list[list[float]]:
        ensembles = [self._space.ensemble_of(row) for _, row in generation.iterrows()]
        members = list(dict.fromkeys([*self._strongest, self._space.usual, *itertools.chain(*ensembles)]))
        self._timings.measure(members)
        self._timings.journal()
        self._validate([member for member in members if member not in self._validated[0]])
        advance(len(ensembles))
        return list(map(self._measures, ensembles))

    def _measures(self, ensemble: Ensemble) -> list[float]:
        error = objective.relative_error(self._traits(ensemble), ensemble, self._space.usual, self._evidence)
        milliseconds = self._timings.milliseconds(ensemble)
        fitted = [validated[member] for validated in self._validated for member in ensemble]
        neurons, zeros = (
            np.mean([one.sparsity[name] for one in fitted]) for name in ("neuron_sparsity", "weight_sparsity")
        )
        area = np.mean([product.areas(ensemble)[product.defect_count > 0] for product in self._evidence])
        weights = round(sum(one.weights for one in fitted) / len(self._validated))
        return [
            error,
            milliseconds / self._usual_time,
            float(neurons),
            float(zeros),
            float(area),
            milliseconds,
            weights,
        ]

    def _traits(self, ensemble: Ensemble) -> dict[str, float]:
        return objective.traits_of(ensemble, self._space.usual, self._space.useful_size)

    @cached_property
    def _strongest(self) -> Ensemble:
        usual = self._space.usual
        members = [member for member in self._space.usual_members() if member.backbone == usual.backbone]
        return ensemble_of([member for member in members if member.size >= sizes.LADDER[1] * usual.size - 7])

    @cached_property
    def _evidence(self) -> list[Evidence]:
        return [
            Evidence(
                validated, [self._views.read(self._strongest[0], one).is_masked for one in plan.flawed], self._strongest
            )
            for validated, plan in zip(self._validated, self._plans, strict=True)
        ]

    def _validate(self, members: list[Setting]) -> None:
        """A member is fitted once, however many candidates hold it. Each size is embedded once, with every layer."""
        pictures = [picture for plan in self._plans for some in vars(plan).values() for picture in some]
        every_layer = [
            replace(member, layers=layers)
            for member in members
            for layers in layer_choices(self._views.backbones[member.backbone])
        ]
        self._views.embed(every_layer, pictures)
        tasks = []
        for member, (number, plan) in itertools.product(members, enumerate(self._plans)):
            validation = Shared(partial(self._validation_set, plan, member), once=True)
            recipe = recipe_for(member, self._options)
            recipe = replace(recipe, has_layout=False, most_rows=recipe.most_rows * ROWS // 50_000)
            tasks.append(Task((number, member), objective.validate, (validation, recipe), member.size, gpu=True))
        for (number, member), outcome in self._session.pool.map(tasks):
            self._validated[number][member] = result(outcome, "The search")

    def _validation_set(self, plan: _Plan, member: Setting) -> ValidationSet:
        learned, good, flawed, defects = (
            self._views.patches(member, some) for some in (plan.learned, plan.good, plan.flawed, plan.defects)
        )
        return ValidationSet(learned, self._views.flawed_tokens(member, plan.learned_flaws), good, flawed, defects)


def _described(ensemble: Ensemble) -> dict[str, object]:
    """The single values are the finest member's."""
    finest = ensemble[0]
    row = {"lambda": finest.lam, "mu": finest.mu, "hidden": finest.hidden, "size": finest.size}
    row |= {"first_layer": finest.layers[0], "last_layer": finest.layers[-1]}
    return {
        **row,
        "scales": min(2, len({member.size for member in ensemble})),
        "members": " + ".join(map(str, ensemble)),
    }
