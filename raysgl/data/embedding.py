"""Embedding a dataset: the driver looks in the cache, and the pool reads, decodes and embeds the rest."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from raysgl.data import measures
from raysgl.data.backbones import PIXELS, Backbone, short_name
from raysgl.data.cache import CacheEntry, Embedded, FeatureCache, open_cache
from raysgl.data.dataset import BrokenImage, Dataset, allocate
from raysgl.data.encoder import Setback, embed_files, measure_files
from raysgl.errors import RaysglError
from raysgl.progress import Progress
from raysgl.storage import files
from raysgl.work import Pool, Task, result

CPU_TASK, GPU_TASK = 32, 512  # images in a task
HASHERS, HASH_BATCH = 8, 512  # threads that read files to find their content in the cache, and files at a time


def embed_dataset(dataset: Dataset, backbone: Backbone, cache_dir: Path, pool: Pool, progress: Progress) -> Dataset:
    """The dataset with features, and without the files that could not be used."""
    with open_cache(cache_dir, backbone.key, progress) as cache:
        embedding = _Embedding(dataset, cache)
        wanted = embedding.find_by_content(embedding.find_by_stamp())
        if cached := len(dataset.table) - len(wanted):
            progress.say(f"Embedding: {cached} images are in the cache")
        wanted += embedding.measure_older(backbone, pool)
        embedding.compute(wanted, backbone, pool, progress)
    return embedding.finished(backbone).check_not_empty(dataset.root or dataset.name)


class _Embedding:
    """Each file's record goes to its own row, so that a skipped file shifts no other."""

    def __init__(self, dataset: Dataset, cache: FeatureCache) -> None:
        self._dataset, self._cache = dataset, cache
        self._table = dataset.table.reset_index(drop=True)
        self._locations = [dataset.locate(path) for path in self._table["path"].tolist()]
        self._stamps = self._table["stamp"].tolist()
        count = len(self._table)
        self._features: np.ndarray | None = None
        self._signatures = allocate(count, measures.SIZE, np.uint8)
        self._contents = [""] * count
        self._pixels = np.zeros(count, np.int64)
        self._problems: dict[int, str] = {}
        self._unmeasured: dict[int, Embedded] = {}

    def find_by_stamp(self) -> list[int]:
        """Fill the rows of unchanged files. Gives the other rows."""
        wanted = []
        for row, (location, stamp) in enumerate(zip(self._locations, self._stamps, strict=True)):
            if record := self._cache.get(location, stamp):
                self._fill(row, record)
            else:
                wanted.append(row)
        return wanted

    def find_by_content(self, rows: list[int]) -> list[int]:
        """Fill the rows of files that were renamed, copied or touched. Gives the other rows."""
        sizes = self._table["size"].tolist()
        candidates = [row for row in rows if self._cache.has_size(sizes[row])]
        found: set[int] = set()
        with ThreadPoolExecutor(HASHERS) as hashers:
            for batch in _batches(candidates, HASH_BATCH):
                contents = hashers.map(files.sha256, [self._locations[row] for row in batch])
                records = zip(batch, map(self._cache.get_content, contents), strict=True)
                known = {row: record for row, record in records if record}
                self._store(known)
                found.update(known)
        return [row for row in rows if row not in found]

    def measure_older(self, backbone: Backbone, pool: Pool) -> list[int]:
        """A cache of format 1 has only the signatures. Gives the rows whose files could not be measured."""
        tasks = [
            Task(batch, measure_files, ([self._locations[row] for row in batch], backbone.side))
            for batch in _batches(sorted(self._unmeasured), 8 * CPU_TASK)
        ]
        for batch, outcome in pool.map(tasks):
            measured = {row: data for row, data in zip(batch, result(outcome, "Measuring"), strict=True) if data}
            self._store({row: self._unmeasured.pop(row)._replace(signature=data) for row, data in measured.items()})
        return sorted(self._unmeasured)

    def compute(self, rows: list[int], backbone: Backbone, pool: Pool, progress: Progress) -> None:
        size = GPU_TASK if rows and pool.gpu_workers() else CPU_TASK
        tasks = []
        for batch in _batches(rows, size):
            locations = [self._locations[row] for row in batch]
            is_network = backbone.name != PIXELS
            seconds = len(batch) * _seconds_an_image(backbone)
            tasks.append(Task(batch, embed_files, (backbone, locations), gpu=True, torch=is_network, seconds=seconds))
        with progress.bar("Embedding", len(rows), "images") as advance:
            for batch, outcome in pool.map(tasks):
                fresh = {}
                for row, record in zip(batch, result(outcome, "Embedding"), strict=True):
                    if isinstance(record, Setback):
                        self._skip(row, record)
                    else:
                        fresh[row] = record
                self._store(fresh)
                advance(len(batch))

    def finished(self, backbone: Backbone) -> Dataset:
        table = self._table.assign(content=self._contents, pixels=self._pixels).drop(columns="stamp")
        skipped, broken = list(self._dataset.skipped), []
        for row, problem in sorted(self._problems.items()):
            path, category, split, content = table.loc[row, ["path", "category", "split", "content"]]
            skipped.append((path, problem))
            if content:
                broken.append(BrokenImage(path, category, split, content, problem))
        return replace(
            self._dataset,
            table=table.drop(index=list(self._problems)),
            features=self._features,
            signatures=self._signatures,
            backbone=backbone,
            skipped=skipped,
            broken=broken,
        )

    def _store(self, records: dict[int, Embedded]) -> None:
        for row, record in records.items():
            self._fill(row, record)
        self._cache.put([CacheEntry(self._locations[row], self._stamps[row], records[row]) for row in records])

    def _fill(self, row: int, record: Embedded) -> None:
        self._contents[row] = record.content
        if record.problem:
            self._problems[row] = record.problem
            return
        if len(record.signature) != measures.SIZE:
            self._unmeasured[row] = record
            return
        vector = np.frombuffer(record.vector, np.float32)
        if self._features is None:
            self._features = allocate(len(self._table), len(vector))
        self._features[row] = vector
        self._signatures[row] = np.frombuffer(record.signature, np.uint8)
        self._pixels[row] = record.pixels

    def _skip(self, row: int, setback: Setback) -> None:
        if setback.unreachable and files.sha256(self._locations[row]):
            raise RaysglError(
                f"A worker cannot see DATA: {self._locations[row]} {setback.problem}. "
                "Put DATA on storage that every node shares, or give a URL such as s3://."
            )
        self._problems[row] = setback.problem


def _batches(rows: list[int], size: int) -> list[list[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _seconds_an_image(backbone: Backbone) -> float:
    """Roughly, on one core."""
    return {PIXELS: 0.004, "resnet18": 0.04}.get(short_name(backbone), 0.15)
