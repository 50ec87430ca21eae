"""Embedding a dataset: the driver looks in the cache, and the pool reads, decodes and embeds the rest."""

import hashlib
import itertools
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from raysgl.data import images
from raysgl.data.backbones import PIXELS, Backbone
from raysgl.data.cache import Embedded, open_cache
from raysgl.data.dataset import Dataset, allocate
from raysgl.errors import RaysglError, describe
from raysgl.progress import Progress
from raysgl.storage.files import open_bytes
from raysgl.work import Pool, Task, result

# Images in a task, and in one pass through the network. Small passes stay in a CPU's cache.
CPU_TASK, CPU_BATCH = 32, 4
GPU_TASK, GPU_BATCH, GPU_DECODERS = 512, 64, 8
_UNREACHABLE = "cannot be read on "  # may pass, so it is not cached


def embed_squares(backbone: Backbone, squares: Sequence[np.ndarray], device: str = "cpu") -> np.ndarray:
    batch = np.stack(squares)
    if backbone.name == PIXELS:
        return (batch.reshape(len(batch), -1) / 255).astype(np.float32)
    from raysgl.data.networks import run_network

    return run_network(backbone, batch, device)


def embed_files(backbone: Backbone, locations: Sequence[str], *, device: str) -> list[Embedded]:
    """A worker's task. It gives one record for each file, in order, whatever is wrong with any of them."""

    def prepare(location: str) -> tuple[Embedded, np.ndarray | None]:
        try:
            data = images.read_file(location)
            image, pixels = images.decode(data, backbone.side)
        except images.UnreadableError as error:
            return Embedded(str(error)), None
        except OSError as error:
            return Embedded(f"{_UNREACHABLE}{socket.gethostname()}: {error.strerror or describe(error)}"), None
        record = Embedded("", hashlib.sha256(data).hexdigest(), pixels, images.signature(image).tobytes())
        return record, images.centre_square(image, backbone.side)

    records: list[Embedded] = []
    on_cpu = device == "cpu"
    with ThreadPoolExecutor(GPU_DECODERS) as decoders:
        # A CPU worker has one core. On a GPU, threads decode ahead while the network runs.
        prepared = map(prepare, locations) if on_cpu else decoders.map(prepare, locations)
        while batch := list(itertools.islice(prepared, CPU_BATCH if on_cpu else GPU_BATCH)):
            squares = [square for _, square in batch if square is not None]
            vectors = iter(embed_squares(backbone, squares, device) if squares else [])
            records += [record if square is None else _with_vector(record, next(vectors)) for record, square in batch]
    return records


def _with_vector(record: Embedded, vector: np.ndarray) -> Embedded:
    return (
        record._replace(vector=vector.tobytes())
        if np.isfinite(vector).all()
        else Embedded("its features are not finite")
    )


def embed_dataset(dataset: Dataset, backbone: Backbone, cache_dir: Path, pool: Pool, progress: Progress) -> Dataset:
    """The dataset with features, and without the files that could not be used."""
    table = dataset.table.reset_index(drop=True)
    paths, stamps = table["path"].tolist(), table["stamp"].tolist()
    filled = _Rows(len(table))
    with open_cache(cache_dir, backbone.key) as cache:
        wanted = []
        for row, (path, stamp) in enumerate(zip(paths, stamps, strict=True)):
            if record := cache.get(dataset.locate(path), stamp):
                filled.put(row, record)
            else:
                wanted.append(row)
        if len(wanted) < len(table):
            progress.say(f"Embedding: {len(table) - len(wanted)} images are in the cache")
        size = GPU_TASK if wanted and pool.gpu_workers() else CPU_TASK
        batches = [wanted[start : start + size] for start in range(0, len(wanted), size)]
        neural = backbone.name != PIXELS
        tasks = [
            Task(rows, embed_files, (backbone, [dataset.locate(paths[row]) for row in rows]), gpu=True, torch=neural)
            for rows in batches
        ]
        with progress.bar("Embedding", len(wanted), "images") as advance:
            for rows, outcome in pool.map(tasks):
                fresh = []
                for row, record in zip(rows, result(outcome, "Embedding"), strict=True):
                    location = dataset.locate(paths[row])
                    if not record.problem.startswith(_UNREACHABLE):
                        fresh.append((location, stamps[row], record))
                    elif _opens(location):
                        raise RaysglError(
                            f"A worker cannot see DATA: {location} {record.problem}. "
                            "Put DATA on storage that every node shares, or give a URL such as s3://."
                        )
                    filled.put(row, record)
                cache.put(fresh)
                advance(len(rows))
    table = table.assign(content=filled.contents, pixels=filled.pixels).drop(
        index=list(filled.problems), columns="stamp"
    )
    skipped = dataset.skipped + [(paths[row], problem) for row, problem in sorted(filled.problems.items())]
    embedded = replace(dataset, table=table, features=filled.features, signatures=filled.signatures, skipped=skipped)
    return replace(embedded, backbone=backbone.record()).check_not_empty(dataset.root or dataset.name)


def _opens(location: str) -> bool:
    try:
        with open_bytes(location) as file:
            file.read(1)
    except OSError:
        return False
    return True


class _Rows:
    """Each file's record, put in its own row, so that a skipped file shifts no other."""

    def __init__(self, count: int) -> None:
        self.features: np.ndarray | None = None
        self.signatures = allocate(count, images.SIGNATURE_SIZE, np.uint8)
        self.contents, self.pixels = [""] * count, np.zeros(count, np.int64)
        self.problems: dict[int, str] = {}

    def put(self, row: int, record: Embedded) -> None:
        if record.problem:
            self.problems[row] = record.problem
            return
        vector = np.frombuffer(record.vector, np.float32)
        if self.features is None:
            self.features = allocate(len(self.contents), len(vector))
        self.features[row], self.signatures[row] = vector, np.frombuffer(record.signature, np.uint8)
        self.contents[row], self.pixels[row] = record.content, record.pixels
