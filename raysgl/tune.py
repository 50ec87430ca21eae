"""NSGA-II and the knee for Ray Tune, to tune any trainable with two objectives."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ray.tune import Result
from ray.tune.search import Searcher
from ray.tune.search.sample import Categorical, Domain, Float, Integer, LogUniform, Quantized, Uniform

from raysgl.compute import ray_private
from raysgl.errors import check_format
from raysgl.searching.evolution.front import knee_of
from raysgl.searching.evolution.nsga import Nsga2

__all__ = ["NSGA2Searcher", "knee_result"]

FORMAT = 1


class NSGA2Searcher(Searcher):
    """NSGA-II for two objectives. A generation's trials run side by side, and the next waits for them all.

    space: uniform, loguniform, randint, lograndint, their quantised forms, and choice. By default Tune's `param_space`.
    metric, mode: the two reported names, and "min" or "max" for each.

    A trial that fails, or reports NaN, is ranked last.
    """

    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        *,
        metric: Sequence[str],
        mode: Sequence[str] = ("min", "min"),
        population: int = 40,
        seed: int = 0,
    ) -> None:
        self._signs = _signs(metric, mode)
        super().__init__(metric=list(metric), mode=list(mode))
        self._population, self._seed = population, seed
        self._domains: dict[str, Domain] = {}
        self._constants: dict[str, Any] = {}
        self._told: list[list[list[float]]] = []
        self._running: dict[str, int] = {}
        self._results: list[list[float] | None] = []  # of this generation's suggested trials
        self._nsga: Nsga2 | None = None
        if space:
            self._read_space(space)

    def set_search_properties(self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any) -> bool:
        if self._domains:
            return False
        self._read_space(config)
        return True

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if not self._domains:
            raise ValueError("NSGA2Searcher has nothing to search. Give it a space, or give the Tuner a param_space.")
        if self._nsga is None:
            self._nsga = Nsga2(variables=len(self._domains), population=self._population, seed=self._seed)
            self._points = self._nsga.ask()
            for objectives in self._told:
                self._advance(objectives)
        if len(self._results) == len(self._points):
            if self._running:
                return None
            self._told.append([row for row in self._results if row is not None])
            self._advance(self._told[-1])
            self._results = []
        point = self._points[len(self._results)]
        self._running[trial_id] = len(self._results)
        self._results.append(None)
        values = {key: _value(domain, float(x)) for (key, domain), x in zip(self._domains.items(), point, strict=True)}
        return ray_private.nest(self._constants | values)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if trial_id in self._running:
            self._results[self._running.pop(trial_id)] = _objectives({} if error else result, self.metric, self._signs)

    def save(self, checkpoint_path: str) -> None:
        state = {key: getattr(self, f"_{key}") for key in ("population", "seed", "told", "running", "results")}
        Path(checkpoint_path).write_text(json.dumps({"format": FORMAT, **state}))

    def restore(self, checkpoint_path: str) -> None:
        state = json.loads(Path(checkpoint_path).read_text())
        check_format(checkpoint_path, state.get("format"), FORMAT)
        self._population, self._seed, self._told = state["population"], state["seed"], state["told"]
        self._running, self._results, self._nsga = state["running"], state["results"], None

    def _advance(self, objectives: list[list[float]]) -> None:
        assert self._nsga is not None
        self._nsga.tell(np.array(objectives))
        self._points = self._nsga.ask()

    def _read_space(self, space: Mapping[str, Any]) -> None:
        constants, domains, grids = ray_private.flatten_space(space)
        if grids:
            raise ValueError("NSGA2Searcher does not take grid_search. Use tune.choice.")
        self._constants, self._domains = constants, domains
        for domain in self._domains.values():
            _value(domain, 0.5)  # refuse an unsupported one now


def knee_result(results: Iterable[Result], *, metric: Sequence[str], mode: Sequence[str] = ("min", "min")) -> Result:
    """The result at the knee of the front of a Tuner's results."""
    signs = _signs(metric, mode)
    finished = [result for result in results if not result.error]
    objectives = np.array([_objectives(result.metrics, metric, signs) for result in finished])
    return finished[knee_of(objectives.reshape(-1, 2))]


def _signs(metric: Sequence[str], mode: Sequence[str]) -> list[int]:
    if isinstance(metric, str) or len(metric) != 2 or len(mode) != 2 or not set(mode) <= {"min", "max"}:
        raise ValueError(f'Give two metrics, and "min" or "max" for each. Got {metric!r} and {mode!r}.')
    return [1 if way == "min" else -1 for way in mode]


def _objectives(reported: Mapping[str, Any] | None, metric: Sequence[str], signs: list[int]) -> list[float]:
    """Tune gives None for the metric of a trial that failed."""
    values = [(reported or {}).get(name) for name in metric]
    return [math.nan if value is None else sign * float(value) for value, sign in zip(values, signs, strict=True)]


def _value(domain: Domain, x: float) -> Any:
    """The domain's value at x in [0, 1]."""
    if isinstance(domain, Categorical):
        return domain.categories[min(int(x * len(domain.categories)), len(domain.categories) - 1)]
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, Quantized):
        sampler, step = sampler.get_sampler(), sampler.q
    if not isinstance(domain, Float | Integer) or not isinstance(sampler, Uniform | LogUniform):
        raise ValueError(f"NSGA2Searcher takes bounded uniform or log-uniform ranges, and choices. Got {domain}.")
    low, high = domain.lower, domain.upper
    value = low * (high / low) ** x if isinstance(sampler, LogUniform) else low + (high - low) * x
    if step:
        fewest_steps = math.ceil(low / step - 1e-9)
        most_steps = math.floor(high / step + 1e-9)
        return step * min(max(round(value / step), fewest_steps), most_steps)
    return min(math.floor(value), high - 1) if isinstance(domain, Integer) else value
