"""A worker's part of embedding: from files to features."""

import glob
import hashlib
import itertools
import socket
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from joblib import cpu_count
from joblib.externals.loky import get_reusable_executor

from raysgl.data.backbone import Backbone
from raysgl.data.pixels import images, measures
from raysgl.data.storage import web
from raysgl.errors import describe
from raysgl.features import quick
from raysgl.features.backbones import PIXELS
from raysgl.features.framing import square_for
from raysgl.features.records import Batch, NotEmbedded, record_type
from raysgl.urls import is_url

CPU_BATCH, GPU_BATCH = 4, 64  # images in one pass through the network. Small passes stay in a CPU's cache
EVERY_CORE = "cores"  # as a device: the CPU, for a caller that is no worker, and so has more than one core
DECODED_TOGETHER = 16  # files in one call to a decoding process
DOWNLOADS = 8  # at a time, for each worker


@dataclass
class _Prepared:
    content: str
    pixels: int
    frames: int
    is_plain: bool
    measures: np.ndarray
    square: np.ndarray


def embed_squares(backbone: Backbone, squares: Sequence[np.ndarray], device: str = "cpu") -> np.ndarray:
    batch = np.stack([square[..., ::-1] for square in squares] if backbone.blue_first else squares)
    if backbone.name == PIXELS:
        return (batch.reshape(len(batch), -1) / 255).astype(np.float32)
    if device == EVERY_CORE and (backbone.engine or (quick.suits(backbone) and not backbone.fast)):
        return quick.run_quick(backbone, batch, threads=cpu_count())
    if backbone.engine:
        return quick.run_quick(backbone, batch)
    from raysgl.features.networks import run_network

    return run_network(backbone, batch, "cpu" if device == EVERY_CORE else device)


def embed_files(backbone: Backbone, locations: Sequence[str], *, device: str = "cpu") -> Batch:
    """A worker's task."""
    prepare = _prepared_here if device == "cpu" else prepared_in_processes
    return _embed_prepared(backbone, prepare(locations, backbone), device)


def prepared_in_processes(locations: Sequence[str], backbone: Backbone) -> Iterator[_Prepared | NotEmbedded]:
    """Beside a GPU, its cores decode ahead while the network runs. Threads would queue for the interpreter's lock."""
    one_thread = {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    processes = get_reusable_executor(cores_for_a_gpu(), timeout=60, env=one_thread)
    parts = [locations[start : start + DECODED_TOGETHER] for start in range(0, len(locations), DECODED_TOGETHER)]
    return itertools.chain.from_iterable(processes.map(_prepare_all, parts, itertools.repeat(backbone)))


def cores_for_a_gpu() -> int:
    """A node's GPUs share its cores. An actor is shown only its own GPU, so their devices are counted."""
    return max(1, cpu_count() // max(1, len(glob.glob("/dev/nvidia[0-9]*"))))


def _prepare_all(locations: Sequence[str], backbone: Backbone) -> list[_Prepared | NotEmbedded]:
    return list(_prepared_here(locations, backbone))


def _prepared_here(locations: Sequence[str], backbone: Backbone) -> Iterator[_Prepared | NotEmbedded]:
    if not any(map(is_url, locations)):
        yield from map(_prepare, locations, itertools.repeat(backbone))
        return
    with ThreadPoolExecutor(DOWNLOADS) as threads:
        yield from threads.map(_prepare, locations, itertools.repeat(backbone))


def _embed_prepared(backbone: Backbone, files: Iterable[_Prepared | NotEmbedded], device: str) -> Batch:
    prepared = enumerate(files)
    rows = []
    not_embedded: dict[int, NotEmbedded] = {}
    while batch := list(itertools.islice(prepared, CPU_BATCH if device == "cpu" else GPU_BATCH)):
        not_embedded |= {position: item for position, item in batch if isinstance(item, NotEmbedded)}
        ready = {position: item for position, item in batch if isinstance(item, _Prepared)}
        vectors = embed_squares(backbone, [item.square for item in ready.values()], device) if ready else ()
        for (position, item), vector in zip(ready.items(), vectors, strict=True):
            if np.isfinite(vector).all():
                rows.append((vector, item.pixels, item.frames, item.content, item.measures, item.is_plain))
            else:
                not_embedded[position] = NotEmbedded("its features are not finite")
    return Batch(np.array(rows, record_type(len(rows[0][0]) if rows else 0)), not_embedded)


def _prepare(location: str, backbone: Backbone) -> _Prepared | NotEmbedded:
    content = ""
    try:
        data = images.read_file(location)
        content = hashlib.sha256(data).hexdigest()
        seen = images.decode(data, backbone.side, backbone.decoding)
        if seen.unscaled:
            return NotEmbedded("it changed while it was read", unscaled=seen.unscaled)
        measured, square = measures.measure(seen.image), square_for(backbone, seen.image)
        return _Prepared(content, seen.pixels, seen.frames, seen.is_plain, measured, square)
    except images.TooLargeError as error:
        return NotEmbedded(str(error))
    except images.UnreadableError as error:
        return NotEmbedded(str(error), content)
    except MemoryError:
        return NotEmbedded("not enough memory to decode it")
    except OSError as error:
        cause = error.strerror or describe(error)
        if web.is_web(location):
            return NotEmbedded(cause)
        return NotEmbedded(f"cannot be read on {socket.gethostname()}: {cause}", unreachable=True)
