"""The models that a clean run saves: one for each category, from the images that stay in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from raysgl.data.dataset import Dataset
from raysgl.detectors.registry import create
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.sampling import digest, rng_for
from raysgl.scoring import store
from raysgl.storage.run import RunFolder
from raysgl.work import Failure, Pool, Shared, Task

METHOD = "adae-plus"
MODEL_ROWS = 2000  # a model learns from at most this many
NEGATIVE_CATEGORIES = 50


@dataclass
class Trained:
    entries: store.Entries = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def fit_model(block: tuple[np.ndarray, np.ndarray], settings: Mapping[str, Any], *, device: str) -> store.Packed:
    """A worker's task."""
    rows, negatives = block
    return store.pack(create(METHOD, {**settings, "device": device}).fit(rows), rows, negatives)


def train_models(
    dataset: Dataset,
    members: Mapping[str, np.ndarray],
    options: Options,
    pool: Pool,
    run: RunFolder,
    progress: Progress,
) -> Trained:
    """`members` has each category's rows. A model whose rows have not changed is not trained again."""
    shuffled = {name: rng_for(options.seed, name).permutation(rows) for name, rows in members.items()}
    bases = {name: digest(dataset.features_fingerprint(rows)) for name, rows in members.items()}
    trained, tasks = Trained(), []
    for name, rows in shuffled.items():
        record = run.recall("model", digest(name))
        if record and record.get("basis") == bases[name]:
            trained.entries[name] = {METHOD: store.ModelEntry.from_json(record)}
            continue
        run.forget("model", digest(name))
        block = Shared(partial(_block, dataset, shuffled, name, options.seed))
        tasks.append(Task(name, fit_model, (block, options.detector_settings()), len(rows), gpu=True))
    with progress.bar("Models", len(tasks), "categories") as advance:
        for name, outcome in pool.map(tasks, last=True):
            if isinstance(outcome, Failure):
                trained.failures[name] = outcome.message
            else:
                entry = store.write_model(run, name, METHOD, outcome)
                run.remember("model", digest(name), entry.to_json() | {"basis": bases[name]})
                trained.entries[name] = {METHOD: entry}
            advance(1)
    trained.entries = dict(sorted(trained.entries.items()))
    return trained


def adopt_models(dataset: Dataset, members: Mapping[str, np.ndarray], run: RunFolder) -> None:
    """Have `train_models` keep these categories' models, whose records of format 1 name no rows."""
    for name, rows in members.items():
        if record := run.recall("model", digest(name)):
            run.remember("model", digest(name), {"basis": digest(dataset.features_fingerprint(rows))} | record)


def _block(dataset: Dataset, members: Mapping[str, np.ndarray], name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A category's rows, and an equal part of some other categories as negatives."""
    others = [other for other in members if other != name]
    chosen = rng_for(seed, name, "others").permutation(len(others))[:NEGATIVE_CATEGORIES]
    each = -(-store.REFERENCE_ROWS // max(len(chosen), 1))
    negatives = np.concatenate([np.empty(0, dtype=int), *(members[others[number]][:each] for number in chosen)])
    return dataset.take(members[name][:MODEL_ROWS]), dataset.take(negatives)
