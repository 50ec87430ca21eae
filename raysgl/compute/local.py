"""`--workers 0`: a thread per core in this process. The numerics release the interpreter's lock."""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from multiprocessing.pool import ThreadPool
from typing import Any

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from raysgl.compute.devices import CPU, CUDA, usable_device
from raysgl.compute.work import Shared, Task, WorkerReport, attempt


class LocalPool:
    def __init__(self, gpus: int | None = None) -> None:
        self._device = CPU if gpus == 0 else usable_device().name
        self._gpu = threading.Lock()

    def gpu_workers(self) -> int:
        return int(self._device == CUDA)

    def gpu_works(self) -> bool:
        return self._device != CPU

    def workers(self) -> list[WorkerReport]:
        return []

    def map(self, tasks: list[Task], *, last: bool = False) -> Iterator[tuple[Any, Any]]:
        queue = deque(sorted(tasks, key=lambda task: -task.cost))
        tasks.clear()
        # Every task computes on one thread, as in an actor, so that no result depends on where it ran.
        with ExitStack() as stack:
            if any(task.torch for task in queue):
                import torch

                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            if opencv := sys.modules.get("cv2"):  # its threads are its own, and `threadpoolctl` does not know them
                stack.callback(opencv.setNumThreads, opencv.getNumThreads())
                opencv.setNumThreads(1)
            stack.enter_context(threadpool_limits(1))
            # Unlike an executor's threads, these do not hold up a Ctrl-C.
            threads = stack.enter_context(ThreadPool(cpu_count(), lambda: threadpool_limits(1, "openmp")))
            yield from threads.imap_unordered(lambda _: self._run(queue.popleft()), range(len(queue)))

    def _run(self, task: Task) -> tuple[Any, Any]:
        args = [arg.make() if isinstance(arg, Shared) else arg for arg in task.args]
        uses_gpu = task.gpu and (self._device == CUDA or (self.gpu_works() and task.torch))  # MPS only embeds
        keywords = {"device": self._device if uses_gpu else CPU} if task.gpu else {}
        with self._gpu if uses_gpu else nullcontext():
            return task.key, attempt(task.function, *args, **keywords)
