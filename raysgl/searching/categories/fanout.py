"""Sharing the categories and methods out to the pool, and journalling what comes back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from raysgl.compute.progress import Progress
from raysgl.compute.work import Failure, Pool, Shared, Task
from raysgl.data.dataset import Dataset
from raysgl.detectors.registry import ENSEMBLE, METHODS
from raysgl.runs.folder import RunFolder
from raysgl.sampling import digest, rng_for
from raysgl.scoring import store
from raysgl.searching.categories.mistakes import Mistakes
from raysgl.searching.categories.protocol import Protocol
from raysgl.searching.categories.recipes import Recipe
from raysgl.searching.categories.trials import MOST_NEGATIVES, Category, Others, Outcome, run_trials, test_again
from raysgl.searching.categories.weights import ALWAYS_TRIED, choose_weights
from raysgl.searching.options import DetectorOptions, Penalty
from raysgl.searching.records import Trial, Weights

# Feature values in one stack of categories. A GPU wants large stacks; cores want many tasks.
GPU_STACK, CPU_STACK = 2**23, 2**17
VALIDATING_CATEGORIES = 40
PLANTING_POOL = 10_000


@dataclass
class Evaluation:
    trials: list[Trial] = field(default_factory=list)  # of the methods that were asked for
    at_defaults: list[Trial] = field(default_factory=list)  # of the searched method, without the search
    weights: Weights = field(default_factory=dict)  # of the saved ensemble
    models: store.Entries = field(default_factory=dict)
    mistakes: dict[str, Mistakes] = field(default_factory=dict)  # of the served method, by category
    failures: dict[str, str] = field(default_factory=dict)


@dataclass
class Fanout:
    dataset: Dataset
    protocol: Protocol
    options: DetectorOptions
    penalty: Penalty
    pool: Pool
    run: RunFolder
    progress: Progress
    on_trials: Callable[
        [list[Trial], Mapping[str, Any]], None
    ]  # gets a category's trials of a method, and its settings
    _evaluation: Evaluation = field(default_factory=Evaluation)

    def evaluate(self, searched: str | None) -> Evaluation:
        """`searched` names the method whose settings a search chose."""
        asked = [Recipe.of(method, self.options, self.penalty) for method in self.options.methods or ()]
        singles = [recipe for recipe in asked if recipe.name != ENSEMBLE]
        extras = [recipe.at_defaults() for recipe in singles if recipe.name == searched and self.protocol.has_outliers]
        helpers = []
        if self._has_ensemble and self.protocol.has_negatives:
            missing = [name for name in ALWAYS_TRIED if name not in self._asked]
            helpers = [replace(Recipe.of(name, self.options, self.penalty), saved=False) for name in missing]
        done = self._train("Evaluation", [*singles, *extras, *helpers], last=not self._has_ensemble)
        if self._has_ensemble:
            done |= self._train("Ensembles", [self._ensemble(done)], last=True)

        def trials_of(recipes: Sequence[Recipe]) -> list[Trial]:
            keys = [(name, recipe.name) for name in self.protocol.train for recipe in recipes]
            return [trial for key in keys for trial in done.get(key, [])]

        models = {name: dict(sorted(saved.items())) for name, saved in sorted(self._evaluation.models.items())}
        return replace(self._evaluation, trials=trials_of(asked), at_defaults=trials_of(extras), models=models)

    @cached_property
    def _asked(self) -> set[str]:
        return {str(method) for method in self.options.methods or ()}

    @property
    def _has_ensemble(self) -> bool:
        return ENSEMBLE in self._asked

    def _ensemble(self, done: dict[tuple[str, str], list[Trial]]) -> Recipe:
        """A user's own detector cannot be a member, since the ensemble could then not be saved."""
        candidates = [trial for trials in done.values() for trial in trials if trial.method in METHODS]
        settings = [(share, repeat) for share in self.options.train_outliers for repeat in range(self.options.repeats)]
        weights = {
            setting: choose_weights(trial for trial in candidates if trial.setting == setting) for setting in settings
        }
        self._evaluation.weights = weights[settings[0]]
        return replace(Recipe.of(ENSEMBLE, self.options, self.penalty), weights=weights)

    def _train(self, title: str, recipes: list[Recipe], *, last: bool) -> dict[tuple[str, str], list[Trial]]:
        """Each category's trials of each recipe, from the journal or from the pool."""
        done, todo, retests = {}, set(), []
        by_name = {recipe.name: recipe for recipe in recipes}
        for name in self.protocol.train:
            for recipe in recipes:
                record = self.run.recall("trial", digest(name, *recipe.key))
                if record and self._is_current(recipe, record):
                    done[name, recipe.name] = self._entered(name, recipe, record)
                elif record and record["model"] and len(record["trials"]) == 1:
                    retests.append(self._retest(name, recipe, record))
                else:
                    todo.add((name, recipe.name))
        with self.progress.bar(title, len(todo) + len(retests), "models") as advance:
            for (names, recipe_name), outcomes in self.pool.map([*self._tasks(recipes, todo), *retests], last=last):
                recipe = by_name[recipe_name]
                for name, outcome in zip(
                    names, [outcomes] * len(names) if isinstance(outcomes, Failure) else outcomes, strict=True
                ):
                    if isinstance(outcome, Failure):
                        self._evaluation.failures[name] = f"{recipe.name}: {outcome.message}"
                    else:
                        done[name, recipe.name] = self._entered(name, recipe, self._journalled(name, recipe, outcome))
                advance(len(names))
        return done

    def _is_current(self, recipe: Recipe, record: dict) -> bool:
        """Whether its figures are for the threshold that is served. Only those that are shown need to be."""
        return recipe.name not in self._asked or record.get("tested_at") == {"false_alarms": self.options.false_alarms}

    def _retest(self, name: str, recipe: Recipe, record: dict) -> Task:
        def earlier() -> list[Outcome]:
            entry = store.ModelEntry.from_json(record["model"])
            model = store.Packed(self.run.read(f"models/{entry.file}"), entry.calibration)
            return [Outcome([Trial.from_json(record["trials"][0])], model)]

        category = Shared(partial(self._categories, [name]), once=True)
        return Task(([name], recipe.name), test_again, (recipe, category, self._pools[0], Shared(earlier, once=True)))

    def _journalled(self, name: str, recipe: Recipe, outcome: Outcome) -> dict[str, object]:
        record: dict[str, object] = {
            "trials": [trial.to_json() for trial in outcome.trials],
            "model": outcome.model and store.write_model(self.run, name, recipe.name, outcome.model).to_json(),
            "mistakes": outcome.mistakes and asdict(outcome.mistakes),
            "tested_at": {"false_alarms": self.options.false_alarms},
        }
        self.run.remember("trial", digest(name, *recipe.key), record)
        return record

    def _entered(self, name: str, recipe: Recipe, record: dict) -> list[Trial]:
        trials = [Trial.from_json(trial) for trial in record["trials"]]
        if record["model"]:
            self._evaluation.models.setdefault(name, {})[recipe.name] = store.ModelEntry.from_json(record["model"])
        if record.get("mistakes"):
            self._evaluation.mistakes[name] = Mistakes.from_json(record["mistakes"])
        if recipe.name in self._asked:
            self.on_trials(trials, recipe.settings)
        return trials

    def _tasks(self, recipes: list[Recipe], todo: set[tuple[str, str]]) -> Iterator[Task]:
        if not todo:
            return
        sizes = {name: len(rows) for name, rows in self.protocol.train.items()}
        gpus = self.pool.gpu_workers()
        for group in _groups(sizes, (GPU_STACK if gpus else CPU_STACK) // self.dataset.width, gpus):
            blocks: dict[tuple[str, ...], Shared] = {}
            for recipe in recipes:
                if names := [name for name in group if (name, recipe.name) in todo]:
                    block = blocks.setdefault(tuple(names), Shared(partial(self._categories, names)))
                    cost = sum(sizes[name] for name in group)
                    yield Task((names, recipe.name), run_trials, (recipe, block, *self._pools), cost, gpu=recipe.neural)

    @cached_property
    def _pools(self) -> tuple[Shared, Shared]:
        """The test rows that are outliers, and the training rows that are negatives."""

        def shared(rows: np.ndarray, owners: np.ndarray) -> Shared:
            return Shared(lambda: Others(self.dataset.take(rows), owners))

        size = PLANTING_POOL if any(self.options.train_outliers) else MOST_NEGATIVES
        seed = self.options.seed
        return shared(*self.protocol.outlier_pool(seed)), shared(*self.protocol.negative_pool(seed, size))

    @cached_property
    def _validating(self) -> set[str]:
        names = rng_for(self.options.seed, "validating").permutation(list(self.protocol.train))
        return set(names[:VALIDATING_CATEGORIES].tolist()) if self._has_ensemble else set()

    def _categories(self, names: list[str]) -> list[Category]:
        numbers = {name: number for number, name in enumerate(self.protocol.test)}
        take, protocol = self.dataset.take, self.protocol
        return [
            Category(
                name, numbers[name], take(protocol.train[name]), take(protocol.test[name]), name in self._validating
            )
            for name in names
        ]


def _groups(sizes: dict[str, int], limit: int, workers: int) -> list[list[str]]:
    """Categories of like size, up to `limit` rows together, and in at least as many groups as there are GPUs."""
    limit = min(limit, sum(sizes.values()) // max(workers, 1))
    groups: list[list[str]] = []
    rows = limit
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        if rows + sizes[name] > limit:
            groups.append([])
            rows = 0
        groups[-1].append(name)
        rows += sizes[name]
    return groups
