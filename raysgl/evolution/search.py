"""The generations: ask, train on the pool, journal, tell."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.errors import RaysglError
from raysgl.evolution.front import front_of, hypervolume, knee_of
from raysgl.evolution.nsga import Nsga2
from raysgl.evolution.objectives import MEASURES, Judge, measure
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.storage.run import RunFolder
from raysgl.training.plan import Training
from raysgl.work import Pool, Shared, Task, result

LOG_LAMBDA = {"held-out": (-2.5, 1.0), "paper": (-2.0, 2.0)}
CPU_STACK = 5  # candidates in a CPU task: small enough to share out evenly
# Without --generations: stop when PATIENCE generations have added less than this share to the hypervolume.
PLATEAU, PATIENCE, MAX_GENERATIONS = 0.001, 3, 30


@dataclass(frozen=True)
class Search:
    candidates: pd.DataFrame
    front: pd.DataFrame
    hypervolumes: list[float]
    trained: int  # now, as against read from the journal

    @property
    def knee(self) -> dict[str, float]:
        row = self.front[self.front["knee"] == 1].iloc[0]
        return {"lambda": float(row["lambda"]), "mu": float(row["mu"])}


def penalties_of(points: np.ndarray, objectives: str) -> np.ndarray:
    low, high = LOG_LAMBDA[objectives]
    return np.column_stack([10 ** (low + (high - low) * points[:, 0]), points[:, 1]])


def has_levelled(hypervolumes: list[float]) -> bool:
    return len(hypervolumes) > PATIENCE and hypervolumes[-1] <= (1 + PLATEAU) * hypervolumes[-1 - PATIENCE]


def run_search(
    judges: list[Judge],
    options: Options,
    pool: Pool,
    run: RunFolder,
    progress: Progress,
    on_generation: Callable[[int, float], None],
) -> Search:
    nsga = Nsga2(variables=2, population=options.population, seed=options.seed)
    shared, trained = Shared(lambda: judges), 0
    generations, hypervolumes = [], []
    planned = options.generations or MAX_GENERATIONS
    with progress.bar("Search", planned * options.population, "candidates") as advance:
        for number in range(planned):
            penalties = penalties_of(nsga.ask(), options.objectives)
            record = run.recall("generation", f"{number:04}")
            if record is None:
                record = {
                    "penalties": penalties.tolist(),
                    "measures": _train(shared, penalties, options, pool, advance),
                }
                run.remember("generation", f"{number:04}", record)
                trained += len(penalties)
            elif np.shape(record["penalties"]) == penalties.shape and np.allclose(record["penalties"], penalties):
                advance(len(penalties))
            else:
                raise RaysglError(f"This pymoo cannot replay the search in {run}. Add --overwrite.")
            rows = np.column_stack([penalties, record["measures"]])
            generations.append(pd.DataFrame(rows, columns=["lambda", "mu", *MEASURES]).assign(generation=number))
            nsga.tell(rows[:, 2:4])
            candidates = pd.concat(generations, ignore_index=True)
            objectives = candidates[["error", "complexity"]].to_numpy()
            if not len(front_of(objectives)):
                raise RaysglError("Every candidate diverged. Check the features' range, or use --normalize.")
            if number == 0:  # Ω has no upper bound, so the first generation sets one
                reference = 1.1 * np.array(
                    [1, objectives[front_of(objectives), 1].max() if options.objectives == "paper" else 1]
                )
            hypervolumes.append(hypervolume(objectives, np.maximum(reference, 1e-12)))
            on_generation(number, hypervolumes[-1])
            if options.generations is None and has_levelled(hypervolumes):
                break

    final = candidates[candidates["lambda"].isin(penalties_of(nsga.survivors(), options.objectives)[:, 0])]
    objectives = final[["error", "complexity"]].to_numpy()
    on_front = front_of(objectives)
    front = final.iloc[on_front].drop(columns="generation").assign(knee=(on_front == knee_of(objectives)).astype(int))
    return Search(candidates, front.reset_index(drop=True), hypervolumes, trained)


def _train(
    judges: Shared, penalties: np.ndarray, options: Options, pool: Pool, advance: Callable[[int], object]
) -> list[list[float]]:
    assert options.epochs is not None
    training = Training(
        hidden=options.hidden, epochs=options.epochs, batch_size=options.batch_size, relu_output=options.relu_output
    )
    count = min(len(penalties), pool.gpu_workers() or max(2, len(penalties) // CPU_STACK))
    tasks = [
        Task(number, measure, (judges, stack, training, options.seed, options.objectives == "paper"), gpu=True)
        for number, stack in enumerate(np.array_split(penalties, count))
    ]
    stacks = {}
    for number, outcome in pool.map(tasks):
        stacks[number] = result(outcome, "The search")
        advance(len(stacks[number]))
    return [row for number in sorted(stacks) for row in stacks[number]]
