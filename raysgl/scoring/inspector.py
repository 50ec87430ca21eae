"""Pictures in, verdicts out. The search's test, `score`, `load` and MLflow's model all judge through here."""

import functools
import hashlib
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Protocol, TypeVar

from PIL import Image
from threadpoolctl import ThreadpoolController

from raysgl.compute.devices import CPU, CUDA
from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding
from raysgl.errors import describe
from raysgl.features.encoder import EVERY_CORE

GPU_PICTURES = 16  # in a batch
MOST_PAGES = 500

Picture = Image.Image | bytes | str | os.PathLike  # or its file's bytes, or that file's location
Verdict = TypeVar("Verdict")


class Judge(Protocol[Verdict]):
    """A task's models. It keeps no state between calls."""

    @property
    def decoding(self) -> Decoding: ...

    @property
    def least_side(self) -> int | None:
        """As `side` for `images.decode`."""

    @property
    def judges_every_page(self) -> bool: ...

    def judge(self, pictures: Sequence[Image.Image], filed: Sequence[str], device: str) -> Sequence[Verdict]:
        """`filed` is what each picture is said to show, or ""."""

    def worst(self, pages: Sequence[Verdict]) -> Verdict:
        """The verdict on a file of several pages."""

    def unreadable(self, problem: str, filed: str) -> Verdict:
        """The verdict on what cannot be judged, which never passes."""


class Inspector(Generic[Verdict]):
    """Any number of threads may use one. A picture that cannot be judged gets a verdict that says so."""

    def __init__(self, judge: Judge[Verdict], device: str = EVERY_CORE) -> None:
        self._judge, self._device = judge, device

    def inspect(self, pictures: Iterable[Picture], filed: Iterable[str] | None = None) -> Iterator[Verdict]:
        return (verdict for verdict, _ in self.inspect_files(pictures, filed))

    def inspect_files(
        self, pictures: Iterable[Picture], filed: Iterable[str] | None = None
    ) -> Iterator[tuple[Verdict, str]]:
        """In order, each with its file's SHA-256, or "". Only a batch of pictures is held at a time."""
        named = zip(pictures, itertools.repeat("") if filed is None else filed, strict=False)
        while batch := list(itertools.islice(named, GPU_PICTURES if self._device == CUDA else 1)):
            yield from self._inspect_batch(batch)

    def _inspect_batch(self, batch: list[tuple[Picture, str]]) -> list[tuple[Verdict, str]]:
        verdicts, decoded, contents = {}, {}, [""] * len(batch)
        for number, (picture, filed) in enumerate(batch):
            try:
                source = picture if isinstance(picture, Image.Image | bytes) else images.read_file(os.fspath(picture))
                contents[number] = hashlib.sha256(source).hexdigest() if isinstance(source, bytes) else ""
                first = self._decoded(source)
                if first.frames > 1 and self._judge.judges_every_page:
                    verdicts[number] = self._judged_pages(source, first.frames, filed)
                else:
                    decoded[number] = first.image
            except (images.UnreadableError, OSError, MemoryError, ValueError) as error:
                verdicts[number] = self._judge.unreadable(getattr(error, "strerror", None) or describe(error), filed)
        if decoded:
            judged = self._judged(list(decoded.values()), [batch[number][1] for number in decoded])
            verdicts |= dict(zip(decoded, judged, strict=True))
        return [(verdicts[number], content) for number, content in enumerate(contents)]

    def _judged_pages(self, source: Image.Image | bytes, count: int, filed: str) -> Verdict:
        if count > MOST_PAGES:
            raise images.TooLargeError(f"over {MOST_PAGES} pages, the limit for a file")
        pages = images.pages_of(source, self._judge.decoding)
        return self._judge.worst([self._judged([page], [filed])[0] for page in pages])

    def _decoded(self, source: Image.Image | bytes) -> images.Decoded:
        if isinstance(source, bytes):
            return images.decode(source, self._judge.least_side, self._judge.decoding)
        if not source.width or not source.height:
            raise images.UnreadableError("it has no pixels")
        frames = getattr(source, "n_frames", 1) if source.format in images.WITH_PAGES else 1
        return images.as_seen(source, self._judge.decoding)._replace(frames=frames)

    def _judged(self, pictures: list[Image.Image], filed: list[str]) -> Sequence[Verdict]:
        try:
            with _one_blas_thread() as threads:
                shares_the_cores = self._device == EVERY_CORE and threads > 1
                return self._judge.judge(pictures, filed, CPU if shares_the_cores else self._device)
        except MemoryError:
            if len(pictures) == 1:
                return [self._judge.unreadable("not enough memory to judge it", filed[0])]
        return [self._judged([picture], [name])[0] for picture, name in zip(pictures, filed, strict=True)]


class _SharedLimit:
    """The limit holds for the whole process, so the first thread to enter sets it, and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Gives how many threads are within it."""
        with self._lock:
            if not self._users:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield self._users
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


_thread_pools = functools.cache(ThreadpoolController)
_one_blas_thread = _SharedLimit()  # NumPy's other threads would go on spinning, and slow the network down
