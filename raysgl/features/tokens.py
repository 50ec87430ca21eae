"""Pictures' patch tokens, embedded on the pool and kept in files, since they are too large for the driver's memory."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool, Task, result
from raysgl.data.backbone import Backbone
from raysgl.data.storage import files
from raysgl.detectors.members import Patches
from raysgl.features.patches import GPU_TILES, Bands, bands_of, embed_patches
from raysgl.numerics import blocks
from raysgl.sampling import digest

TASK_SECONDS, MOST_IN_A_TASK = 4, 32
MASKED_SHARE = 0.1  # of a patch's pixels, from which the patch counts as masked


class PictureSource(Protocol):
    @property
    def key(self) -> str:
        """Changes with anything that changes the pixels."""

    def read(self, backbone: Backbone) -> tuple[Image.Image, np.ndarray | None]:
        """The picture, and perhaps a mask of it, at any size."""


class PatchEmbedding(NamedTuple):
    patches: Patches
    is_masked: np.ndarray  # (rows, columns)


def pictures_in_a_task(seconds_each: float) -> int:
    return int(np.clip(TASK_SECONDS / seconds_each, 1, MOST_IN_A_TASK))


def embed_sources(
    backbone: Backbone, sources: Sequence[PictureSource], *, device: str = "cpu"
) -> list[tuple[Bands, np.ndarray]]:
    """A worker's task. Each comes with its masked patches."""
    embedded = []
    for batch in blocks(sources, GPU_TILES if device == "cuda" else 1):
        pictures, masks = zip(*(source.read(backbone) for source in batch), strict=True)
        for bands, mask in zip(embed_patches(backbone, pictures, device), masks, strict=True):
            embedded.append((bands, _masked_patches(mask, *bands.colours.shape[:2])))
    return embedded


def _masked_patches(mask: np.ndarray | None, rows: int, columns: int) -> np.ndarray:
    if mask is None:
        return np.zeros((rows, columns), bool)
    shares = Image.fromarray(mask.astype(np.float32)).resize((columns, rows), Image.Resampling.BOX)
    return np.asarray(shares) > MASKED_SHARE


class TokenStore:
    """A picture is embedded once at each size, and serves any of the layers that it was embedded with.

    The folder only saves time: a file that is lost or damaged is made again. Without a folder, nothing is kept.
    """

    def __init__(self, folder: Path | None, pool: Pool, progress: Progress) -> None:
        self._folder, self._pool, self._progress = folder, pool, progress

    def stream(
        self, backbone: Backbone, sources: Sequence[PictureSource], *, keep: bool = True
    ) -> Iterator[tuple[int, Patches]]:
        """Each source's position and its patches, in any order."""
        missing = []
        for number, source in enumerate(sources):
            if stored := self._stored(backbone, source):
                yield number, stored.patches
            else:
                missing.append(number)
        tasks = []
        for part in blocks(missing, pictures_in_a_task(backbone.seconds)):
            arguments = (backbone, [sources[number] for number in part])
            seconds, torch = len(part) * backbone.seconds, backbone.uses_torch
            tasks.append(Task(part, embed_sources, arguments, gpu=torch, torch=torch, seconds=seconds))
        with self._progress.bar(f"Embedding at {backbone.side} pixels", len(missing), "images") as advance:
            for part, outcome in self._pool.map(tasks):
                for number, (bands, is_masked) in zip(part, result(outcome, "Embedding"), strict=True):
                    if keep and self._folder:
                        self._write(backbone, sources[number], bands, is_masked)
                    yield number, bands.patches()
                advance(len(part))

    def embed(self, backbone: Backbone, sources: Sequence[PictureSource]) -> None:
        for _ in self.stream(backbone, list({source.key: source for source in sources}.values())):
            pass

    def read(self, backbone: Backbone, source: PictureSource) -> PatchEmbedding:
        """After `embed`."""
        if stored := self._stored(backbone, source):
            return stored
        ((bands, is_masked),) = embed_sources(backbone, [source])
        return PatchEmbedding(bands.patches(), is_masked)

    def forget(self, backbone: Backbone, sources: Sequence[PictureSource]) -> None:
        for source in sources:
            self._file(backbone, source).unlink(missing_ok=True)

    def _stored(self, backbone: Backbone, source: PictureSource) -> PatchEmbedding | None:
        if self._folder is None:
            return None
        try:
            with np.load(self._file(backbone, source)) as file:
                chosen = bands_of(backbone.layers, file["layers"].tolist())
                bands = Bands(file["tokens"], file["colours"], file["measures"])
                return PatchEmbedding(bands.patches(chosen), file["is_masked"])
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):  # also if it lacks these layers
            return None

    def _write(self, backbone: Backbone, source: PictureSource, bands: Bands, is_masked: np.ndarray) -> None:
        with files.writing(str(self._file(backbone, source))) as file:
            np.savez(file, layers=backbone.layers, is_masked=is_masked, **vars(bands))

    def _file(self, backbone: Backbone, source: PictureSource) -> Path:
        assert self._folder is not None
        network = backbone.name, backbone.revision, backbone.engine, backbone.side, backbone.decoding.key
        return self._folder / f"{digest(*network, source.key)}.npz"
