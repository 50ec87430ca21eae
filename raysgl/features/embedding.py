"""Embedding a dataset: the driver looks in the cache, and the pool reads, decodes and embeds the rest."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool, Shared, Task, result, task_parts
from raysgl.data import containers
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import BrokenImage, Dataset, allocate
from raysgl.data.pixels import measures
from raysgl.data.storage import files
from raysgl.errors import RaysglError
from raysgl.features.cache import FeatureCache, file_keys, open_cache
from raysgl.features.encoder import embed_files
from raysgl.features.records import Batch, NotEmbedded
from raysgl.numerics import blocks

GPU_TASK = 512  # images
HASHERS = 8  # threads that read files to find their content in the cache
_ROWS_AT_A_TIME = 2**16


def embed_dataset(
    dataset: Dataset,
    backbone: Backbone | None,
    cache_dir: Path,
    pool: Pool,
    progress: Progress,
    title: str = "Embedding",
) -> Dataset:
    """The dataset with features, and without the files that could not be used. Without a backbone, it has them."""
    if backbone is None:
        return dataset
    with open_cache(cache_dir, backbone.key, progress) as cache:
        embedding = _Embedding(dataset, backbone, cache, pool, progress, title)
        embedding.embed(np.arange(len(dataset.table)))
        embedding.embed_deep_images()
    return embedding.finished().check_not_empty(dataset.root or dataset.name)


class _Embedding:
    """Each file's record goes to its own row, so that a skipped file shifts no other."""

    def __init__(
        self, dataset: Dataset, backbone: Backbone, cache: FeatureCache, pool: Pool, progress: Progress, title: str
    ) -> None:
        self._dataset, self._backbone, self._cache = dataset, backbone, cache
        self._pool, self._progress, self._title = pool, progress, title
        self._table = dataset.table.reset_index(drop=True)
        count = len(self._table)
        parts = blocks(np.arange(count), _ROWS_AT_A_TIME)
        self._keys = np.concatenate(
            [file_keys(self._locations(rows), self._table["stamp"].iloc[rows]) for rows in parts]
        )
        self._sizes = self._table["size"].to_numpy()
        self._features: np.ndarray | None = None
        self._measures = allocate(count, measures.SIZE, np.uint8)
        self._contents = np.zeros(count, "S64")
        self._pixels = np.zeros(count, np.int64)
        self._frames = np.ones(count, np.int32)
        self._not_embedded: dict[int, NotEmbedded] = {}

    def embed(self, rows: np.ndarray) -> None:
        for positions, records in self._cache.by_file(self._keys[rows], self._backbone.decoding.key):
            self._fill(rows[positions], records)
        self._find_by_content(self._unfilled(rows))
        wanted = self._unfilled(rows)
        if cached := len(rows) - len(wanted):
            self._progress.info(f"{self._title}: {cached} images are in the cache")
        if len(wanted):
            self._compute(wanted)

    def embed_deep_images(self) -> None:
        """The first pass has only measured those that had no levels yet."""
        spans = {row: reason.unscaled for row, reason in self._not_embedded.items() if reason.unscaled}
        if not spans:
            return
        self._backbone = self._backbone.with_decoding(self._backbone.decoding.fitted(spans.values()))
        for kind, (black, white) in self._backbone.decoding.levels.items():
            self._progress.info(f"Deep {kind} images are read with {black:.6g} as black, and {white:.6g} as white")
        self._not_embedded = {row: reason for row, reason in self._not_embedded.items() if row not in spans}
        self.embed(np.array(sorted(spans)))

    def finished(self) -> Dataset:
        contents = pd.Series(pa.array(self._contents, pa.binary()).cast(pa.string()).to_pandas())
        table = self._table.assign(content=contents, pixels=self._pixels, frames=self._frames).drop(columns="stamp")
        skipped, broken = list(self._dataset.skipped), list(self._dataset.broken)
        for row in self._table.iloc[sorted(self._not_embedded)].itertuples():
            reason = self._not_embedded[row.Index]
            skipped.append((row.path, reason.problem))
            broken.append(BrokenImage(row.path, row.category, row.split, reason.content, reason.problem))
        return replace(
            self._dataset,
            table=table.drop(index=list(self._not_embedded)) if self._not_embedded else table,
            features=self._features,
            signatures=self._measures,
            backbone=self._backbone,
            skipped=skipped,
            broken=broken,
        )

    def _find_by_content(self, rows: np.ndarray) -> None:
        """Files that were renamed, copied or touched. Members of shards are left to the workers."""
        decoding = self._backbone.decoding.key
        candidates = rows[self._cache.has_sizes(self._sizes[rows], decoding)] if len(rows) else rows
        with ThreadPoolExecutor(HASHERS) as hashers:
            for part in blocks(candidates, _ROWS_AT_A_TIME):
                parts = hashers.map(_contents_of, map(self._locations, blocks(part, 64)))
                contents = [content for hashed in parts for content in hashed]
                for positions, records in self._cache.by_content(contents, decoding):
                    self._store(part[positions], records)

    def _compute(self, rows: np.ndarray) -> None:
        backbone, seconds, is_torch = self._backbone, self._backbone.seconds, self._backbone.uses_torch
        parts = blocks(rows, GPU_TASK) if is_torch and self._pool.gpu_works() else task_parts(rows, seconds)
        tasks = []
        for part in parts:  # in a shard, they lie together
            arguments = (backbone, Shared(partial(self._locations, part), once=True))
            tasks.append(Task(part, embed_files, arguments, gpu=is_torch, torch=is_torch, seconds=len(part) * seconds))
        with self._progress.bar(self._title, len(rows), "images") as advance:
            for part, outcome in self._pool.map(tasks):
                self._take(part, result(outcome, self._title))
                advance(len(part))

    def _take(self, rows: np.ndarray, batch: Batch) -> None:
        for position, reason in batch.not_embedded.items():
            if reason.unreachable and _can_read(location := self._locations(rows[[position]])[0]):
                raise RaysglError(
                    f"A worker cannot see DATA: {location} {reason.problem}. "
                    "Put DATA on storage that every node shares, or give a URL such as s3://."
                )
            self._not_embedded[int(rows[position])] = reason
        if len(batch.records):
            self._store(np.delete(rows, list(batch.not_embedded)), batch.records)

    def _store(self, rows: np.ndarray, records: np.ndarray) -> None:
        self._fill(rows, records)
        self._cache.put(self._keys[rows], self._sizes[rows], records, self._backbone.decoding.key)

    def _fill(self, rows: np.ndarray, records: np.ndarray) -> None:
        if self._features is None:
            self._features = allocate(len(self._table), records["vector"].shape[1])
        self._features[rows] = records["vector"]
        self._measures[rows] = records["measures"]
        self._contents[rows] = records["content"]
        self._pixels[rows] = records["pixels"]
        self._frames[rows] = records["frames"]

    def _unfilled(self, rows: np.ndarray) -> np.ndarray:
        return rows[self._pixels[rows] == 0]

    def _locations(self, rows: np.ndarray) -> list[str]:
        return self._dataset.locate_all(self._table["path"].iloc[rows])


def _contents_of(locations: list[str]) -> list[str]:
    return ["" if containers.member_at(location) else files.sha256(location) for location in locations]


def _can_read(location: str) -> bool:
    try:
        return bool(
            containers.read_member(member) if (member := containers.member_at(location)) else files.sha256(location)
        )
    except OSError:
        return False
