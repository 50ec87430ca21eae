"""The pool that a command works with: Ray actors or threads, started when first needed."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib import cpu_count

from raysgl.compute.devices import MPS, unusable, usable_device
from raysgl.compute.diagnostics import Diagnostics
from raysgl.compute.progress import Progress
from raysgl.compute.work import Failure, Task, WorkerReport
from raysgl.options import MachineOptions

RAY_SECONDS = 20  # about what starting Ray and its actors takes


class LazyPool:
    """Starts the real pool at the first work, so that a mistake or a finished run never waits for Ray.

    If `impatient`, work that threads would finish before an embedded Ray is up goes to threads.
    """

    def __init__(
        self,
        options: MachineOptions,
        progress: Progress,
        diagnostics: Diagnostics,
        stack: ExitStack,
        *,
        impatient: bool,
    ) -> None:
        self._options, self._progress, self._diagnostics, self._stack = options, progress, diagnostics, stack
        self._impatient = impatient and not _is_ray_asked_for(options)
        self._pool: Any = None
        self._has_mentioned_gpu = False
        self._seconds_connecting = 0.0

    @property
    def seconds_starting(self) -> float:
        return self._seconds_connecting + getattr(self._pool, "seconds_starting", 0)

    def map(self, tasks: list[Task], *, last: bool = False) -> Iterator[tuple[Any, Any]]:
        if not tasks:
            return
        is_quick = self._may_wait() and sum(task.seconds for task in tasks) / cpu_count() < RAY_SECONDS
        is_for_mps = all(task.gpu and task.torch for task in tasks) and self._has_mps()
        for key, outcome in (self._start_threads() if is_quick or is_for_mps else self._started()).map(
            tasks, last=last
        ):
            for part in outcome if isinstance(outcome, list) else [outcome]:
                if isinstance(part, Failure):
                    self._diagnostics.record(f"The task {str(key)[:200]}", part.traceback or part.message)
            yield key, outcome

    def gpu_workers(self) -> int:
        return (self._start_threads() if self._may_wait() else self._started()).gpu_workers()

    def gpu_works(self) -> bool:
        return (self._start_threads() if self._may_wait() or self._has_mps() else self._started()).gpu_works()

    def _has_mps(self) -> bool:
        """This process embeds on it, which leaves Ray's actors, one per core, to the rest."""
        return self._options.gpus != 0 and not _is_joining(self._options) and usable_device().name == MPS

    def workers(self) -> list[WorkerReport]:
        return self._pool.workers() if self._pool else []

    def close(self) -> None:
        self._stack.close()

    def _may_wait(self) -> bool:
        return self._impatient and self._pool is None

    def _started(self) -> Any:
        if self._pool is None:
            self._pool = self._start_threads() if self._options.workers == 0 else self._start_actors()
        return self._pool

    def _start_threads(self) -> Any:
        from raysgl.compute.local import LocalPool

        self._mention_unusable_gpu()
        return LocalPool(self._options.gpus)

    def _mention_unusable_gpu(self) -> None:
        if not self._has_mentioned_gpu and self._options.gpus != 0 and usable_device().problem:
            self._progress.warn(unusable(usable_device().problem))
        self._has_mentioned_gpu = True

    def _start_actors(self) -> Any:
        from raysgl.compute.connection import connected

        start, options = time.perf_counter(), self._options
        is_joining = _is_joining(options)
        self._stack.enter_context(connected(options.address, options.workers, self._progress, self._diagnostics))
        from raysgl.compute.actors import ActorPool

        if not is_joining:
            self._mention_unusable_gpu()
        pool = ActorPool(options, self._progress, self._diagnostics, may_grow=is_joining)
        self._stack.callback(pool.close)
        self._seconds_connecting = time.perf_counter() - start
        return pool


def _is_joining(options: MachineOptions) -> bool:
    """Whether there is a Ray to use, other than an embedded one."""
    is_running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return bool(is_running or options.address or os.environ.get("RAY_ADDRESS"))


def _is_ray_asked_for(options: MachineOptions) -> bool:
    return bool(_is_joining(options) or options.workers is not None or options.gpus)


@contextmanager
def open_pool(
    options: MachineOptions, progress: Progress, run: str | None = None, *, impatient: bool = False
) -> Iterator[LazyPool]:
    """After a failure, its details are kept in `run`."""
    diagnostics = Diagnostics(run, progress)
    with ExitStack() as stack:
        stack.callback(diagnostics.announce)
        yield LazyPool(options, progress, diagnostics, stack, impatient=impatient)
