"""A worker's part of embedding: from files to features."""

import hashlib
import itertools
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import Image

from raysgl.data import images, measures
from raysgl.data.backbones import PIXELS, Backbone
from raysgl.data.cache import Embedded
from raysgl.errors import describe

# Images in one pass through the network. Small passes stay in a CPU's cache.
CPU_BATCH = 4
GPU_BATCH, GPU_DECODERS = 64, 8


@dataclass(frozen=True)
class Setback:
    """A file was not embedded, for a reason that is not the file's fault. It is never cached."""

    problem: str
    unreachable: bool = False


@dataclass(frozen=True)
class _Prepared:
    record: Embedded | Setback
    square: np.ndarray | None = None


def square_for(backbone: Backbone, image: Image.Image) -> np.ndarray:
    """What the backbone sees of a picture."""
    if backbone.crop is None:
        return images.squeezed(image, backbone.side)
    return images.centre_square(image, backbone.side)


def embed_squares(backbone: Backbone, squares: Sequence[np.ndarray], device: str = "cpu") -> np.ndarray:
    batch = np.stack(squares)
    if backbone.name == PIXELS:
        return (batch.reshape(len(batch), -1) / 255).astype(np.float32)
    from raysgl.data.networks import run_network

    return run_network(backbone, batch, device)


def embed_files(backbone: Backbone, locations: Sequence[str], *, device: str) -> list[Embedded | Setback]:
    """A worker's task. It gives one record for each file, in order, whatever is wrong with any of them."""
    records: list[Embedded | Setback] = []
    on_cpu = device == "cpu"
    with ThreadPoolExecutor(GPU_DECODERS) as decoders:
        # A CPU worker has one core. On a GPU, threads decode ahead while the network runs.
        each = map if on_cpu else decoders.map
        prepared = each(lambda location: _prepare(location, backbone), locations)
        while batch := list(itertools.islice(prepared, CPU_BATCH if on_cpu else GPU_BATCH)):
            squares = [item.square for item in batch if item.square is not None]
            vectors = iter(embed_squares(backbone, squares, device) if squares else [])
            for item in batch:
                records.append(item.record if item.square is None else _with_vector(item.record, next(vectors)))
    return records


def measure_files(locations: Sequence[str], side: int) -> list[bytes]:
    """A worker's task, for files whose features are known. One that cannot be read gives no bytes."""

    def measured(location: str) -> bytes:
        try:
            return measures.measure(images.decode(images.read_file(location), side)[0]).tobytes()
        except (images.UnreadableError, OSError):
            return b""

    return [measured(location) for location in locations]


def _prepare(location: str, backbone: Backbone) -> _Prepared:
    content = ""
    try:
        data = images.read_file(location)
        content = hashlib.sha256(data).hexdigest()
        image, pixels = images.decode(data, backbone.side)
        record = Embedded(content=content, pixels=pixels, signature=measures.measure(image).tobytes())
        return _Prepared(record, square_for(backbone, image))
    except images.TooLargeError as error:
        return _Prepared(Setback(str(error)))
    except images.UnreadableError as error:
        return _Prepared(Embedded(problem=str(error), content=content))
    except MemoryError:
        return _Prepared(Setback("not enough memory to decode it"))
    except OSError as error:
        cause = error.strerror or describe(error)
        return _Prepared(Setback(f"cannot be read on {socket.gethostname()}: {cause}", unreachable=True))


def _with_vector(record: Embedded | Setback, vector: np.ndarray) -> Embedded | Setback:
    assert isinstance(record, Embedded)
    if not np.isfinite(vector).all():
        return Setback("its features are not finite")
    return record._replace(vector=vector.tobytes())
