"""The Ray pool: long-lived actors that serve every stage, one per GPU and one per core."""

import math
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import ray

from raysgl.errors import RaysglError, describe
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.work import Failure, Shared, Task, attempt

ATTEMPTS = 4  # a task that loses this many workers is given up
TICK = 1.0  # seconds between looks at the cluster
NOTICE = 30.0  # seconds between messages while waiting
GPU_GRACE = 30.0  # how long the first GPU work waits for the other GPUs' actors to start


@ray.remote(max_restarts=-1)
class Worker:
    def __init__(self, has_gpu: bool) -> None:
        from threadpoolctl import threadpool_limits

        from raysgl.detectors.autoencoder import SGLAutoencoder
        from raysgl.runtime.local import usable_device

        self.device = usable_device() if has_gpu else "cpu"
        threadpool_limits(1)
        SGLAutoencoder(epochs=1, random_state=0).fit([[0], [1], [2]])  # the slow imports, and the compiled kernel

    def ready(self) -> dict[str, Any]:
        return {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "gpus": list(map(str, ray.get_gpu_ids())),
            "device": self.device,
        }

    def run(self, function: Callable[..., Any], takes_device: bool, *args: Any) -> Any:
        return attempt(function, *args, **({"device": self.device} if takes_device else {}))


@dataclass(eq=False)
class _Slot:
    """An actor. `call` is what we await from it: its `task`, or with no task, its start."""

    actor: Any
    gpu: bool
    call: Any = None
    task: Task | None = None
    about: dict[str, Any] = field(default_factory=dict)

    def await_start(self) -> None:
        self.call, self.task = self.actor.ready.options(max_task_retries=-1).remote(), None

    @property
    def started(self) -> bool:
        return self.call is None or self.task is not None


class ActorPool:
    """Gives tasks to whichever actors have started, so that no run waits for a full set.

    Ray places and restarts the actors, and its autoscaler sees the pending ones. A lost task goes to any free
    actor rather than to Ray's task retry, which would wait for an actor whose node may never come back.
    """

    def __init__(self, options: Options, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._slots: list[_Slot] = []
        self._seen: list[dict[str, Any]] = []
        self.seconds_starting = 0.0  # spent with no actor to work on
        self._born = time.monotonic()
        self._look()
        if options.gpus and not self._limits[True]:
            progress.warn(f"--gpus {options.gpus}: this Ray has no GPU and cannot add one, so the work runs on CPUs.")
        elif options.gpus and self._limits[True] < options.gpus // options.gpus_per_worker and not options.workers:
            progress.say(f"--gpus {options.gpus}: this Ray has fewer. Nodes that join will be used.")
        if options.workers and options.workers > max(self._limits.values()):
            progress.say(
                f"--workers {options.workers}: this Ray has room for {max(self._limits.values())}. "
                "Nodes that join will be used."
            )

    def gpu_workers(self) -> int:
        return self._limits[True]

    def workers(self) -> list[dict[str, Any]]:
        return self._seen

    def close(self) -> None:
        self._release(lambda slot: True)

    def map(self, tasks: list[Task], *, last: bool = False) -> Iterator[tuple[Any, Any]]:
        queues: dict[bool, deque[Task]] = {True: deque(), False: deque()}  # by whether a GPU is of use
        for gpu, queue in queues.items():
            queue.extend(sorted((task for task in tasks if task.gpu == gpu), key=lambda task: -task.cost))
        tasks.clear()
        losses: Counter[int] = Counter()
        self._served = self._noticed = time.monotonic()
        while any(queues.values()) or any(slot.task for slot in self._slots):
            self._resize(queues, last)
            self._dispatch(queues)
            calls = {slot.call: slot for slot in self._slots if slot.call is not None}
            if not calls:
                time.sleep(TICK)
                continue
            for call in self._wait(list(calls)):
                slot = calls[call]
                task, slot.call, slot.task = slot.task, None, None
                try:
                    outcome = ray.get(call)
                except ray.exceptions.RayError as error:
                    if task is None:
                        raise RaysglError(
                            f"A worker could not start: {_cause(error)}. Install raysgl on every node."
                        ) from error
                    slot.await_start()
                    losses[id(task)] += 1
                    if losses[id(task)] < ATTEMPTS:
                        self._progress.say("A worker was lost. Its work goes to another.")
                        queues[task.gpu].appendleft(task)
                        continue
                    outcome = Failure(f"It lost {ATTEMPTS} workers: {describe(error)}")
                if task is None:
                    slot.about = outcome | {"tasks": Counter()}
                    self._seen.append(slot.about)
                else:
                    slot.about["tasks"][task.function.__name__] += 1
                    self._dispatch(queues)  # before the driver stops to write the result
                    yield task.key, outcome
        if last:
            self._release(lambda slot: slot.gpu)

    def _wait(self, calls: list[Any]) -> list[Any]:
        start, done = time.monotonic(), ray.wait(calls, timeout=TICK, fetch_local=False)[0]
        if not any(slot.started for slot in self._slots):
            self.seconds_starting += time.monotonic() - start
        return done

    def _look(self) -> None:
        """How many actors of each kind the cluster has room for, now or by scaling up."""
        options, now = self._options, ray.cluster_resources()
        most = ray._private.state.state.get_max_resources_from_cluster_config() or {}
        # Only an explicit request, or having none at all, makes the autoscaler add nodes.
        gpus = min(max(now.get("GPU", 0), most.get("GPU", 0)), math.inf if options.gpus is None else options.gpus)
        gpus = gpus if options.gpus else min(gpus, max(now.get("GPU", 0), 1))
        cores = max(now.get("CPU", 0), min(most.get("CPU", 0), options.workers or 1), 1)
        cap = options.workers or math.inf
        self._limits = {
            True: int(min(int(gpus) * int(1 / options.gpus_per_worker + 1e-9), cap)),
            False: int(min(cores, cap)),
        }
        self._looked = time.monotonic()

    def _resize(self, queues: dict[bool, deque[Task]], last: bool) -> None:
        if time.monotonic() - self._looked > TICK:
            self._look()
        has_gpus = self._limits[True] > 0
        waiting = {True: len(queues[True]) * has_gpus, False: len(queues[False]) + len(queues[True]) * (not has_gpus)}
        for gpu, count in waiting.items():
            slots = [slot for slot in self._slots if slot.gpu == gpu]
            wanted = min(self._limits[gpu], count + sum(slot.task is not None for slot in slots))
            # A GPU actor holds no core, so that neither kind can block the other.
            resources = {"num_cpus": 0, "num_gpus": self._options.gpus_per_worker} if gpu else {"num_cpus": 1}
            for _ in range(wanted - len(slots)):
                self._slots.append(_Slot(Worker.options(**resources).remote(gpu), gpu))  # type: ignore[attr-defined]
                self._slots[-1].await_start()
        if last and not queues[True]:
            self._release(lambda slot: slot.gpu and slot.task is None)

        starved = [
            gpu for gpu, count in waiting.items() if count and not any(s.started for s in self._slots if s.gpu == gpu)
        ]
        now = time.monotonic()
        if not starved or any(slot.task for slot in self._slots):
            self._served = self._noticed = now
        elif now - self._served > self._options.wait:
            raise RaysglError(
                f"No worker got a {'GPU' if starved[0] else 'core'} in {self._options.wait:g} s. "
                "Add nodes, wait for the other jobs, or raise --wait; the same command resumes."
            )
        elif now - self._noticed > NOTICE:
            self._noticed = now
            self._progress.warn(f"Waiting for a free {'GPU' if starved[0] else 'core'} on the cluster.")
            self._release(lambda slot: slot.gpu not in starved)  # another job may be waiting for just these

    def _dispatch(self, queues: dict[bool, deque[Task]]) -> None:
        starting = time.monotonic() - self._born < GPU_GRACE and any(
            slot.gpu and not slot.started for slot in self._slots
        )
        for slot in self._slots:
            if slot.call is not None or (slot.gpu and starting and self._all_placed()):
                continue
            mine = [queues[True]] if slot.gpu else [queues[False]] if self._limits[True] else list(queues.values())
            if mine := [queue for queue in mine if queue]:
                task = max(mine, key=lambda queue: queue[0].cost).popleft()
                slot.call, slot.task = slot.actor.run.remote(task.function, task.gpu, *map(_sent, task.args)), task

    def _all_placed(self) -> bool:
        return ray.cluster_resources().get("GPU", 0) >= self._limits[True] * self._options.gpus_per_worker

    def _release(self, chosen: Callable[[_Slot], bool]) -> None:
        for slot in list(filter(chosen, self._slots)):
            ray.kill(slot.actor)
            self._slots.remove(slot)


def _sent(argument: Any) -> Any:
    if not isinstance(argument, Shared):
        return argument
    if argument.handle is None:
        argument.handle = ray.put(argument.make())
    return argument.handle


def _cause(error: Exception) -> str:
    return str(error).strip().splitlines()[-1][:200]
