"""Where a line's pictures are judged: on this machine's cores, or on the actors of a cluster."""

import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from joblib import cpu_count

from raysgl.compute.devices import CUDA, usable_device
from raysgl.compute.work import Failure, Pool, Shared, Task
from raysgl.errors import RaysglError
from raysgl.features.encoder import EVERY_CORE
from raysgl.scoring.defects import DefectJudge, DefectVerdict
from raysgl.scoring.inspector import Inspector, Picture

WAITING_FOR_A_CORE, LEAST_CAPACITY, CLUSTER_CAPACITY = 4, 8, 64  # pictures, with those that are being judged


class Workers(Protocol):
    capacity: int

    def judge(self, judge: DefectJudge, picture: Picture, product: str) -> DefectVerdict: ...

    def close(self) -> None: ...


def inspect_one(judge: DefectJudge, picture: Picture, product: str, *, device: str = "cpu") -> DefectVerdict:
    """A worker's task."""
    return next(Inspector(judge, device).inspect([picture], [product]))


class Threads:
    def __init__(self, most: int | None, may_use_gpu: bool) -> None:
        count = most or cpu_count()
        self.capacity = max(WAITING_FOR_A_CORE * count, LEAST_CAPACITY)
        self._threads, self._may_use_gpu = ThreadPoolExecutor(count), may_use_gpu

    def judge(self, judge: DefectJudge, picture: Picture, product: str) -> DefectVerdict:
        has_gpu = self._may_use_gpu and judge.backbones[0].uses_torch and usable_device().name == CUDA
        return self._threads.submit(
            inspect_one, judge, picture, product, device=CUDA if has_gpu else EVERY_CORE
        ).result()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class Actors:
    """One thread hands the pool whatever has gathered. The pool gives a lost node's pictures to another."""

    capacity = CLUSTER_CAPACITY

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._waiting: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self._shared: tuple[DefectJudge, Shared] | None = None
        self._thread = threading.Thread(target=self._dispatch, daemon=True)
        self._thread.start()

    def judge(self, judge: DefectJudge, picture: Picture, product: str) -> DefectVerdict:
        shared, torch = self._shared, judge.backbones[0].uses_torch
        if shared is None or shared[0] is not judge:
            shared = self._shared = judge, Shared(lambda: judge)
        verdict: Future[DefectVerdict] = Future()
        self._waiting.put(Task(verdict, inspect_one, (shared[1], picture, product), gpu=torch, torch=torch))
        return verdict.result()

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(5)

    def _dispatch(self) -> None:
        while first := self._waiting.get():
            gathered = [first, *(self._waiting.get() for _ in range(self._waiting.qsize()))]
            self._run([task for task in gathered if task])
            if None in gathered:
                return

    def _run(self, tasks: list[Task]) -> None:
        verdicts = [task.key for task in tasks]
        try:
            for verdict, outcome in self._pool.map(tasks):
                if isinstance(outcome, Failure):
                    verdict.set_exception(RuntimeError(outcome.message))
                else:
                    verdict.set_result(outcome)
        except Exception as error:  # the cluster is away, and Ray has many kinds for that
            for verdict in verdicts:
                if not verdict.done():
                    verdict.set_exception(RaysglError(f"The cluster does not answer: {error}"))
