"""The generations: ask, measure on the pool, journal, tell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.data.dataset import Dataset
from raysgl.errors import RaysglError
from raysgl.runs.session import Session
from raysgl.sampling import rng_for
from raysgl.searching.evolution.front import front_of, hypervolume
from raysgl.searching.evolution.nsga import Nsga2
from raysgl.searching.options import EvolutionOptions

PATIENCE = 3
OBJECTIVES = ["error", "complexity"]
Advance = Callable[[int], object]


@dataclass(frozen=True)
class Variable:
    name: str
    ends: Sequence[float]
    logarithmic: bool = True

    def at(self, shares: np.ndarray) -> np.ndarray:
        low, high = self.ends
        if low == high:
            return np.full(len(shares), float(low))
        if self.logarithmic:
            low, high = np.log10(self.ends)
        values = low + (high - low) * shares
        return 10**values if self.logarithmic else values


@dataclass(frozen=True, kw_only=True)
class Problem:
    journal: str = "generation"  # the name of its entries
    dimensions: int  # of the unit cube
    variables: list[str]  # the columns that are searched
    candidates_at: Callable[[np.ndarray], pd.DataFrame]  # from points of the unit cube
    measures: Sequence[str]  # the objectives are among them
    measure: Callable[[pd.DataFrame, Advance], list[list[float]]]
    plateau: float  # without --generations: stop when `patience` of them have added less to the hypervolume
    patience: int = PATIENCE
    most_generations: int
    most_error: float = 1
    most_complex: float | None = 1  # None if the second objective has no bound
    first: Sequence[np.ndarray] = ()  # points that the first generation must have


@dataclass(frozen=True)
class Search:
    candidates: pd.DataFrame
    front: pd.DataFrame  # by rising error
    hypervolumes: list[float]
    trained: int  # now, as against read from the journal

    @property
    def picked(self) -> pd.Series:
        return self.front[self.front["picked"] == 1].iloc[0]


def evolve(problem: Problem, options: EvolutionOptions, session: Session) -> Search:
    """Its front has yet to be given a knee, by `with_choice`."""
    nsga = Nsga2(variables=problem.dimensions, population=options.population, seed=options.seed, first=problem.first)
    generations, hypervolumes, trained = [], [], 0
    planned = options.generations or problem.most_generations
    with session.progress.bar("Search", planned * options.population, "candidates") as advance:
        for number in range(planned):
            generation = problem.candidates_at(nsga.ask())
            settings = generation[problem.variables].to_numpy(float)
            if (measures := _recalled(session, problem.journal, number, settings)) is None:
                measures = problem.measure(generation, advance)
                session.run.remember(
                    problem.journal, f"{number:04}", {"penalties": settings.tolist(), "measures": measures}
                )
                trained += len(generation)
            else:
                advance(len(generation))
            generation[list(problem.measures)] = measures
            nsga.tell(generation[OBJECTIVES].to_numpy())
            generations.append(generation.assign(generation=number))

            candidates = pd.concat(generations, ignore_index=True)
            hypervolumes.append(_hypervolume(candidates, problem))
            session.tracker.log(metrics={"hypervolume": hypervolumes[-1]}, step=number)
            if options.generations is None and has_levelled(hypervolumes, problem.plateau, problem.patience):
                break

    final = candidates.merge(problem.candidates_at(nsga.survivors()).drop_duplicates())
    front = final.iloc[front_of(final[OBJECTIVES].to_numpy())].drop(columns="generation").reset_index(drop=True)
    return Search(candidates, front, hypervolumes, trained)


def validating_names(dataset: Dataset, trained: list[str], options: EvolutionOptions, count: int) -> list[str]:
    """The categories that candidates are validated on."""
    if options.search_categories is None and options.search_on == "first":
        return trained[:1]
    if options.search_categories is None:
        return sorted(rng_for(options.seed, "judges").permutation(trained)[:count].tolist())
    named = dataset.check_names(options.search_categories)
    if unfit := [name for name in named if name not in trained]:
        raise RaysglError(
            f"The category {unfit[0]!r} is not trained on, so it cannot validate the search. Name another."
        )
    return named


def has_levelled(hypervolumes: list[float], plateau: float, patience: int = PATIENCE) -> bool:
    return len(hypervolumes) > patience and hypervolumes[-1] <= (1 + plateau) * hypervolumes[-1 - patience]


def with_choice(front: pd.DataFrame, knee: int, pick: str | float) -> pd.DataFrame:
    if isinstance(pick, str):
        picked = knee if pick == "knee" else 0
    else:  # the smallest, if none is small enough
        picked = int(np.argmax([*(front["complexity"].iloc[:-1] <= pick), True]))
    return front.assign(knee=(front.index == knee).astype(int), picked=(front.index == picked).astype(int))


def _recalled(session: Session, journal: str, number: int, settings: np.ndarray) -> list[list[float]] | None:
    record = session.run.recall(journal, f"{number:04}")
    if record is None:
        return None
    if np.shape(record["penalties"]) != settings.shape or not np.allclose(record["penalties"], settings):
        raise RaysglError(f"This pymoo cannot replay the search in {session.run}. Add --overwrite.")
    return record["measures"]


def _hypervolume(candidates: pd.DataFrame, problem: Problem) -> float:
    first = candidates.loc[candidates["generation"] == 0, OBJECTIVES].to_numpy()
    if not len(front_of(first)):
        raise RaysglError("Every candidate diverged. Check the features' range, or use --normalize.")
    most_complex = problem.most_complex or first[front_of(first), 1].max()
    reference = np.maximum(1.1 * np.array([problem.most_error, most_complex]), 1e-12)
    return hypervolume(candidates[OBJECTIVES].to_numpy(), reference)
