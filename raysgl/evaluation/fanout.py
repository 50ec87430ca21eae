"""Sharing the categories and methods out to the pool, and journalling what comes back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from raysgl.data.dataset import Dataset
from raysgl.detectors.registry import METHODS
from raysgl.evaluation.protocol import Protocol
from raysgl.evaluation.trials import Category, Others, run_trials
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.sampling import digest
from raysgl.scoring import store
from raysgl.storage.run import RunFolder
from raysgl.work import Failure, Pool, Shared, Task

# Feature values in one stack of categories. A GPU wants large stacks; cores want many tasks.
STACK_VALUES = {"gpu": 2**23, "cpu": 2**17}


@dataclass
class Evaluation:
    trials: list[dict[str, Any]] = field(default_factory=list)
    models: store.Entries = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def run_evaluation(
    dataset: Dataset,
    protocol: Protocol,
    methods: Sequence[str],
    options: Options,
    pool: Pool,
    run: RunFolder,
    progress: Progress,
    on_trials: Callable[[list[dict[str, Any]]], None],
) -> Evaluation:
    evaluation = Evaluation()
    records = {
        (name, method): run.recall("trial", digest(name, method)) for name in protocol.train for method in methods
    }
    todo = {key for key, record in records.items() if record is None}
    for record in filter(None, records.values()):
        on_trials(record["trials"])

    with progress.bar("Evaluation", len(todo), "models") as advance:
        tasks = list(_tasks(dataset, protocol, methods, todo, options, pool)) if todo else []
        for (names, method), outcomes in pool.map(tasks, last=True):
            for name, outcome in zip(
                names, [outcomes] * len(names) if isinstance(outcomes, Failure) else outcomes, strict=True
            ):
                if isinstance(outcome, Failure):
                    evaluation.failures[name] = f"{method}: {outcome.message}"
                    continue
                model = outcome.model and store.write_model(run, name, method, outcome.model).to_json()
                records[name, method] = {"trials": outcome.trials, "model": model}
                run.remember("trial", digest(name, method), records[name, method])
                on_trials(outcome.trials)
            advance(len(names))

    for (name, method), record in records.items():
        if record:
            evaluation.trials += record["trials"]
            if record["model"]:
                evaluation.models.setdefault(name, {})[method] = store.ModelEntry.from_json(record["model"])
    return evaluation


def _tasks(
    dataset: Dataset,
    protocol: Protocol,
    methods: Sequence[str],
    todo: set[tuple[str, str]],
    options: Options,
    pool: Pool,
) -> Iterator[Task]:
    numbers = {name: number for number, name in enumerate(protocol.test)}

    def categories(names: list[str]) -> list[Category]:
        return [Category(n, numbers[n], dataset.take(protocol.train[n]), dataset.take(protocol.test[n])) for n in names]

    def others(rows: Any, owners: Any) -> Shared:
        return Shared(lambda: Others(dataset.take(rows), owners))

    outliers = others(*protocol.outlier_pool(options.seed))
    strangers = others(*protocol.stranger_pool(options.seed, 10_000 if any(options.train_outliers) else 1000))
    limit = STACK_VALUES["gpu" if pool.gpu_workers() else "cpu"] // dataset.width
    for group in _groups({name: len(rows) for name, rows in protocol.train.items()}, limit, pool.gpu_workers()):
        shared: dict[tuple[str, ...], Shared] = {}
        for method in methods:
            if names := [name for name in group if (name, method) in todo]:
                block = shared.setdefault(tuple(names), Shared(partial(categories, names)))
                cost, neural = sum(len(protocol.train[name]) for name in group), METHODS[method].neural
                yield Task((names, method), run_trials, (method, block, outliers, strangers, options), cost, gpu=neural)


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
