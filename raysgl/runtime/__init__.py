"""Where work runs. This is the only package that imports Ray."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.work import Pool, Task


class LazyPool:
    """Starts the real pool at the first work, so that a mistake or a finished run never waits for Ray."""

    def __init__(self, options: Options, progress: Progress, stack: ExitStack) -> None:
        self._options, self._progress, self._stack = options, progress, stack
        self._pool: Any = None
        self._seconds_connecting = 0.0

    @property
    def seconds_starting(self) -> float:
        return self._seconds_connecting + getattr(self._pool, "seconds_starting", 0)

    def map(self, tasks: list[Task], *, last: bool = False) -> Iterator[tuple[Any, Any]]:
        return self._started().map(tasks, last=last) if tasks else iter(())

    def gpu_workers(self) -> int:
        return self._started().gpu_workers()

    def workers(self) -> list[dict[str, Any]]:
        """Where each worker ran, and how many tasks of each kind it did."""
        return self._pool.workers() if self._pool else []

    def close(self) -> None:
        self._stack.close()

    def _started(self) -> Pool:
        if self._pool is None and self._options.workers == 0:
            from raysgl.runtime.local import LocalPool

            self._pool = LocalPool(self._options.gpus)
        elif self._pool is None:
            from raysgl.runtime.connection import connected

            start = time.perf_counter()
            self._stack.enter_context(connected(self._options.address, self._options.workers, self._progress))
            from raysgl.runtime.actors import ActorPool

            self._pool = ActorPool(self._options, self._progress)
            self._stack.callback(self._pool.close)
            self._seconds_connecting = time.perf_counter() - start
        return self._pool


@contextmanager
def open_pool(options: Options, progress: Progress) -> Iterator[LazyPool]:
    with ExitStack() as stack:
        yield LazyPool(options, progress, stack)
