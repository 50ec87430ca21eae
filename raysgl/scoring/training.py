"""The models that a clean run saves: one for each category, from the images that stay in it."""

import zlib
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
STALE_SHARE = 0.05


@dataclass
class Trained:
    entries: store.Entries = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def fit_model(block: tuple[np.ndarray, np.ndarray], settings: Mapping[str, Any]) -> store.Packed:
    """A worker's task."""
    rows, negatives = block
    return store.pack(create(METHOD, {**settings, "device": "cpu"}).fit(rows), rows, negatives)


@dataclass(frozen=True)
class Lesson:
    """What a category's model is to learn from."""

    rows: np.ndarray
    decisions: str  # changes with the user's decisions about the category

    def record(self, dataset: Dataset) -> dict[str, Any]:
        keys = [zlib.crc32(row.tobytes()) for chunk in dataset.chunks(self.rows) for row in chunk]
        return {"rows": sorted(keys), "decisions": self.decisions}


def train_models(
    dataset: Dataset, lessons: Mapping[str, Lesson], options: Options, pool: Pool, run: RunFolder, progress: Progress
) -> Trained:
    """A model is trained again after a decision, or when enough of its rows have changed."""
    shuffled = {name: rng_for(options.seed, name).permutation(lesson.rows) for name, lesson in lessons.items()}
    wanted = {name: lesson.record(dataset) for name, lesson in lessons.items()}
    trained, tasks = Trained(), []
    for name, rows in shuffled.items():
        record = run.recall("model", digest(name))
        if record and _still_serves(record, wanted[name]):
            trained.entries[name] = {METHOD: store.ModelEntry.from_json(record)}
            continue
        run.forget("model", digest(name))
        block = Shared(partial(_block, dataset, shuffled, name, options.seed))
        seconds = 0.1 + min(len(rows), MODEL_ROWS) / 3000
        tasks.append(Task(name, fit_model, (block, options.detector_settings()), len(rows), seconds=seconds))
    with progress.bar("Models", len(tasks), "categories") as advance:
        for name, outcome in pool.map(tasks, last=True):
            if isinstance(outcome, Failure):
                trained.failures[name] = outcome.message
            else:
                entry = store.write_model(run, name, METHOD, outcome)
                run.remember("model", digest(name), entry.to_json() | wanted[name])
                trained.entries[name] = {METHOD: entry}
            advance(1)
    trained.entries = dict(sorted(trained.entries.items()))
    return trained


def _still_serves(record: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    changed = set(record.get("rows", ())) ^ set(wanted["rows"])
    return record.get("decisions") == wanted["decisions"] and len(changed) <= STALE_SHARE * len(wanted["rows"])


def adopt_models(dataset: Dataset, lessons: Mapping[str, Lesson], run: RunFolder) -> None:
    """Have `train_models` keep these categories' models, whose records of format 1 name no rows."""
    for name, lesson in lessons.items():
        if record := run.recall("model", digest(name)):
            run.remember("model", digest(name), lesson.record(dataset) | record)


def _block(dataset: Dataset, members: Mapping[str, np.ndarray], name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A category's rows, and an equal part of some other categories as negatives."""
    others = [other for other in members if other != name]
    chosen = rng_for(seed, name, "others").permutation(len(others))[:NEGATIVE_CATEGORIES]
    each = -(-store.REFERENCE_ROWS // max(len(chosen), 1))
    negatives = np.concatenate([np.empty(0, dtype=int), *(members[others[number]][:each] for number in chosen)])
    return dataset.take(members[name][:MODEL_ROWS]), dataset.take(negatives)
