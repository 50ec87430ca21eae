"""The generations: ask, train on the pool, journal, tell."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool, Shared, Task, result
from raysgl.detectors.training.plan import Training
from raysgl.errors import RaysglError
from raysgl.runs.folder import RunFolder
from raysgl.searching.evolution.front import front_of, hypervolume, knee_of
from raysgl.searching.evolution.nsga import Nsga2
from raysgl.searching.evolution.objectives import MEASURES, ValidationSet, measure
from raysgl.searching.evolution.space import candidates_at, variables_of
from raysgl.searching.options import EvolutionOptions, Point

CPU_STACK = 5  # candidates in a CPU task: small enough to share out evenly
# Without --generations: stop when PATIENCE generations have added less than this share to the hypervolume.
PLATEAU = {"detection": 0.002, "held-out": 0.001, "paper": 0.001}
PATIENCE, MAX_GENERATIONS = 3, 30
OBJECTIVES = ["error", "complexity"]
SETTINGS = ["lambda", "mu", "hidden", "negative_weight"]


@dataclass(frozen=True)
class Search:
    candidates: pd.DataFrame
    front: pd.DataFrame
    hypervolumes: list[float]
    trained: int  # now, as against read from the journal

    @property
    def picked(self) -> Point:
        return _points(self.front[self.front["picked"] == 1])[0]


def has_levelled(hypervolumes: list[float], objectives: str) -> bool:
    return len(hypervolumes) > PATIENCE and hypervolumes[-1] <= (1 + PLATEAU[objectives]) * hypervolumes[-1 - PATIENCE]


def run_search(
    validation_sets: list[ValidationSet],
    options: EvolutionOptions,
    pool: Pool,
    run: RunFolder,
    progress: Progress,
    on_generation: Callable[[int, float], None],
) -> Search:
    searched = [variable.name for variable in variables_of(options)]
    nsga = Nsga2(variables=len(searched), population=options.population, seed=options.seed)
    shared = Shared(lambda: validation_sets)
    generations, hypervolumes, trained = [], [], 0
    planned = options.generations or MAX_GENERATIONS
    with progress.bar("Search", planned * options.population, "candidates") as advance:
        for number in range(planned):
            generation = candidates_at(nsga.ask(), options).assign(generation=number)
            measures = _recalled(run, number, generation[searched].to_numpy())
            if measures is None:
                measures = _train(shared, _points(generation), options, pool, advance)
                record = {"penalties": generation[searched].to_numpy().tolist(), "measures": measures}
                run.remember("generation", f"{number:04}", record)
                trained += len(generation)
            else:
                advance(len(generation))
            generation[list(MEASURES)] = measures
            nsga.tell(generation[OBJECTIVES].to_numpy())
            generations.append(generation)

            candidates = pd.concat(generations, ignore_index=True)
            hypervolumes.append(_hypervolume(candidates, options))
            on_generation(number, hypervolumes[-1])
            if options.generations is None and has_levelled(hypervolumes, options.objectives):
                break

    survivors = candidates_at(nsga.survivors(), options).drop_duplicates()
    front = _front(candidates.merge(survivors, on=SETTINGS), options.pick)
    columns = ["lambda", "mu", *MEASURES]
    return Search(
        candidates[[*columns, "generation", "hidden", "negative_weight"]],
        front[[*columns, "knee", "hidden", "negative_weight", "picked"]],
        hypervolumes,
        trained,
    )


def _points(candidates: pd.DataFrame) -> list[Point]:
    return [Point(*values) for values in zip(*(candidates[name].tolist() for name in SETTINGS), strict=True)]


def _recalled(run: RunFolder, number: int, settings: np.ndarray) -> list[list[float]] | None:
    record = run.recall("generation", f"{number:04}")
    if record is None:
        return None
    if np.shape(record["penalties"]) != settings.shape or not np.allclose(record["penalties"], settings):
        raise RaysglError(f"This pymoo cannot replay the search in {run}. Add --overwrite.")
    return record["measures"]


def _hypervolume(candidates: pd.DataFrame, options: EvolutionOptions) -> float:
    first = candidates.loc[candidates["generation"] == 0, OBJECTIVES].to_numpy()
    if not len(front_of(first)):
        raise RaysglError("Every candidate diverged. Check the features' range, or use --normalize.")
    # Ω has no upper bound, so the first generation sets one.
    most_complex = first[front_of(first), 1].max() if options.objectives == "paper" else 1
    reference = np.maximum(1.1 * np.array([1, most_complex]), 1e-12)
    return hypervolume(candidates[OBJECTIVES].to_numpy(), reference)


def _front(final: pd.DataFrame, pick: str | float) -> pd.DataFrame:
    """By rising error."""
    objectives = final[OBJECTIVES].to_numpy()
    on_front = front_of(objectives)
    front = final.iloc[on_front].reset_index(drop=True)
    knee = int(np.argmax(on_front == knee_of(objectives)))
    if isinstance(pick, str):
        picked = knee if pick == "knee" else 0
    else:  # the smallest, if none is small enough
        picked = int(np.argmax([*(front["complexity"].iloc[:-1] <= pick), True]))
    return front.assign(knee=(front.index == knee).astype(int), picked=(front.index == picked).astype(int))


def _train(
    validation_sets: Shared,
    points: list[Point],
    options: EvolutionOptions,
    pool: Pool,
    advance: Callable[[int], object],
) -> list[list[float]]:
    relu_output = options.relu_output and options.objectives != "detection"
    training = Training(
        hidden=options.hidden, epochs=options.epochs, batch_size=options.batch_size, relu_output=relu_output
    )
    count = min(len(points), pool.gpu_workers() or max(2, len(points) // CPU_STACK))
    tasks = []
    for number, part in enumerate(np.array_split(np.arange(len(points)), count)):
        arguments = (
            validation_sets,
            [points[place] for place in part],
            training,
            options.seed,
            options.objectives == "paper",
        )
        tasks.append(Task(number, measure, arguments, gpu=True))
    stacks = {}
    for number, outcome in pool.map(tasks):
        stacks[number] = result(outcome, "The search")
        advance(len(stacks[number]))
    return [row for number in sorted(stacks) for row in stacks[number]]
