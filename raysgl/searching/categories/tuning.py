"""The search for categories: what it varies, between which ends, and how a generation is trained."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from raysgl.compute.work import Pool, Shared, Task, result
from raysgl.data.dataset import Dataset
from raysgl.detectors.negatives import Negatives
from raysgl.detectors.training.plan import Training
from raysgl.runs.session import Session
from raysgl.sampling import rng_for
from raysgl.searching.categories.objectives import MAX_ROWS, MEASURES, ValidationSet, measure
from raysgl.searching.categories.protocol import Protocol
from raysgl.searching.categories.trials import MOST_NEGATIVES
from raysgl.searching.evolution.front import knee_of
from raysgl.searching.evolution.generations import (
    OBJECTIVES,
    Advance,
    Problem,
    Search,
    Variable,
    evolve,
    validating_names,
    with_choice,
)
from raysgl.searching.options import EvolutionOptions, Point

LAMBDAS = {"detection": (0.01, 2.0), "held-out": (10**-2.5, 10.0), "paper": (0.01, 100.0)}
NEGATIVE_WEIGHTS = (0.2, 20.0)


# An AUC is noisier than an error, so it has more categories and a wider plateau.
VALIDATING_CATEGORIES = {"detection": 5, "held-out": 3, "paper": 3}
PLATEAU = {"detection": 0.002, "held-out": 0.001, "paper": 0.001}
CPU_STACK = 5  # candidates in a CPU task: small enough to share out evenly
SETTINGS = ["lambda", "mu", "hidden", "negative_weight"]


def tune(dataset: Dataset, protocol: Protocol, options: EvolutionOptions, session: Session) -> Search:
    sets = validation_sets_of(dataset, protocol, options)
    session.tracker.log(params={"search_categories": list(sets)})
    problem = Problem(
        dimensions=len(variables_of(options)),
        variables=[variable.name for variable in variables_of(options)],
        candidates_at=partial(candidates_at, options=options),
        measures=MEASURES,
        measure=partial(_train, Shared(lambda: list(sets.values())), options, session.pool),
        plateau=PLATEAU[options.objectives],
        most_generations=30,
        most_complex=None if options.objectives == "paper" else 1,
    )
    found = evolve(problem, options, session)
    front = with_choice(found.front, knee_of(found.front[OBJECTIVES].to_numpy()), options.pick)
    columns = ["lambda", "mu", *MEASURES]
    return replace(
        found,
        candidates=found.candidates[[*columns, "generation", "hidden", "negative_weight"]],
        front=front[[*columns, "knee", "hidden", "negative_weight", "picked"]],
    )


def points_of(candidates: pd.DataFrame) -> list[Point]:
    return [Point(*values) for values in zip(*(candidates[name].tolist() for name in SETTINGS), strict=True)]


def validation_sets_of(dataset: Dataset, protocol: Protocol, options: EvolutionOptions) -> dict[str, ValidationSet]:
    pool, owners = protocol.negative_pool(options.seed, MOST_NEGATIVES)
    negatives, numbers = Negatives(dataset.take(pool), owners), list(protocol.test)
    sets = {}
    for name in validating_names(dataset, list(protocol.train), options, VALIDATING_CATEGORIES[options.objectives]):
        rows = rng_for(options.seed, name, "search").permutation(protocol.train[name])[:MAX_ROWS]
        sets[name] = ValidationSet.of(dataset.take(rows), negatives[owners != numbers.index(name)], options)
    return sets


def variables_of(options: EvolutionOptions) -> list[Variable]:
    variables = [
        Variable("lambda", options.lambda_range or LAMBDAS[options.objectives]),
        Variable("mu", options.mu_range or (0, 1), logarithmic=False),
    ]
    if options.objectives == "detection":
        variables.append(Variable("hidden", options.hidden_range))
        variables.append(Variable("negative_weight", options.negative_weight_range or NEGATIVE_WEIGHTS))
    return variables


def candidates_at(points: np.ndarray, options: EvolutionOptions) -> pd.DataFrame:
    """From points of the unit cube. What is not searched has its given value."""
    table = pd.DataFrame({"hidden": options.hidden, "negative_weight": 0.0}, index=range(len(points)))
    for variable, shares in zip(variables_of(options), points.T, strict=True):
        table[variable.name] = variable.at(shares)
    return table.assign(hidden=table["hidden"].round().astype(int))


def _train(
    sets: Shared, options: EvolutionOptions, pool: Pool, generation: pd.DataFrame, advance: Advance
) -> list[list[float]]:
    points = points_of(generation)
    relu_output = options.relu_output and options.objectives != "detection"
    training = Training(
        hidden=options.hidden, epochs=options.epochs, batch_size=options.batch_size, relu_output=relu_output
    )
    count = min(len(points), pool.gpu_workers() or max(2, len(points) // CPU_STACK))
    tasks = []
    for number, part in enumerate(np.array_split(np.arange(len(points)), count)):
        arguments = (sets, [points[place] for place in part], training, options.seed, options.objectives == "paper")
        tasks.append(Task(number, measure, arguments, gpu=True))
    stacks = {}
    for number, outcome in pool.map(tasks):
        stacks[number] = result(outcome, "The search")
        advance(len(stacks[number]))
    return [row for number in sorted(stacks) for row in stacks[number]]
