"""pymoo's NSGA-II behind ask and tell."""

from collections.abc import Sequence

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.evaluator import Evaluator
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination
from pymoo.problems.static import StaticProblem


class Nsga2:
    """Minimises two objectives over the unit cube.

    Its state is a function of the seed and of what it was told, so telling the same again restores it.
    """

    def __init__(self, *, variables: int, population: int, seed: int, first: Sequence[np.ndarray] = ()) -> None:
        """The first generation opens with the points `first`."""
        self._problem = Problem(n_var=variables, n_obj=2, n_ieq_constr=1, xl=0.0, xu=1.0)
        start = {}
        if first:
            start["sampling"] = np.vstack([first, np.random.default_rng(seed).random((population, variables))])[
                :population
            ]
        self._algorithm = NSGA2(pop_size=population, **start).setup(
            self._problem, seed=seed, termination=NoTermination()
        )

    def ask(self) -> np.ndarray:
        """The next generation, a row per candidate."""
        self._asked = self._algorithm.ask()
        return self._asked.get("X")

    def tell(self, objectives: np.ndarray) -> None:
        """A row with NaN or infinity breaks the one constraint, which ranks it last."""
        failed = ~np.isfinite(objectives).all(axis=1, keepdims=True)
        judged = StaticProblem(self._problem, F=np.where(failed, 1e30, objectives), G=failed.astype(float))
        Evaluator().eval(judged, self._asked)
        self._algorithm.tell(infills=self._asked)

    def survivors(self) -> np.ndarray:
        return self._algorithm.pop.get("X")
