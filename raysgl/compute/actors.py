"""The Ray pool: long-lived actors that serve every stage, one per GPU and one per core."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import ray

from raysgl.compute.devices import CPU, device_of_worker, unusable
from raysgl.compute.diagnostics import Diagnostics
from raysgl.compute.progress import Progress
from raysgl.compute.work import Failure, Shared, Task, WorkerReport
from raysgl.compute.worker import Worker
from raysgl.errors import RaysglError, describe
from raysgl.options import MachineOptions

ATTEMPTS = 4  # a task that loses this many workers is given up
TICK = 1.0  # seconds between looks at the cluster
NOTICE = 30.0  # seconds between messages while waiting
GPU_GRACE = 20.0  # how long the first GPU actor waits for the others to start


class Resource(StrEnum):
    GPU = "GPU"
    CORE = "core"


Queues = dict[Resource, deque[Task]]  # by what the tasks would rather run on


def _preferred(task: Task) -> Resource:
    return Resource.GPU if task.gpu else Resource.CORE


@dataclass(eq=False)
class _Slot:
    """An actor. `call` is what we await from it: its `task`, or with no task, its start."""

    actor: Any
    resource: Resource
    call: Any = None
    task: Task | None = None
    report: WorkerReport | None = None

    def await_start(self) -> None:
        self.task = None
        self.call = self.actor.ready.options(max_task_retries=-1).remote()

    def give(self, task: Task) -> None:
        self.task = task
        self.call = self.actor.run.remote(task.function, task.gpu, *map(_sent, task.args))

    def count(self, task: Task) -> None:
        assert self.report is not None
        name = task.function.__name__
        self.report.tasks[name] = self.report.tasks.get(name, 0) + 1

    @property
    def started(self) -> bool:
        return self.call is None or self.task is not None


class ActorPool:
    """Gives tasks to whichever actors have started, so that no run waits for a full set.

    Ray places and restarts the actors, and its autoscaler sees the pending ones. A lost task goes to any free
    actor rather than to Ray's task retry, which would wait for an actor whose node may never come back.
    """

    def __init__(
        self, options: MachineOptions, progress: Progress, diagnostics: Diagnostics, *, may_grow: bool
    ) -> None:
        self._may_grow = may_grow
        self._gpus_fail = False  # a GPU actor has had to compute on a core
        self._options, self._progress, self._diagnostics = options, progress, diagnostics
        self._slots: list[_Slot] = []
        self._reports: list[WorkerReport] = []
        self.seconds_starting = 0.0  # spent with no actor to work on
        self._first_gpu_at = math.inf  # when its actor started
        self._update_limits()
        self._mention_unmet_requests()

    def gpu_workers(self) -> int:
        return self._gpus_present

    def gpu_works(self) -> bool:
        if self.gpu_workers() and not any(report.gpus for report in self._reports):
            list(self.map([Task("device", device_of_worker, (), gpu=True)]))
        return any(report.device != CPU for report in self._reports)

    def workers(self) -> list[WorkerReport]:
        return self._reports

    def close(self) -> None:
        self._release(lambda slot: True)

    def map(self, tasks: list[Task], *, last: bool = False) -> Iterator[tuple[Any, Any]]:
        queues: Queues = {resource: deque() for resource in Resource}
        for task in sorted(tasks, key=lambda task: -task.cost):
            queues[_preferred(task)].append(task)
        tasks.clear()
        losses: Counter[int] = Counter()
        self._served_at = self._noticed_at = time.monotonic()
        while any(queues.values()) or any(slot.task for slot in self._slots):
            self._resize(queues, last)
            self._dispatch(queues)
            for slot in self._answered():
                if slot.task is None:
                    self._welcome(slot)
                else:
                    yield from self._collect(slot, slot.task, queues, losses)
        if last:
            self._release(lambda slot: slot.resource is Resource.GPU)

    def _answered(self) -> list[_Slot]:
        """The slots whose calls end within a tick."""
        awaited = {slot.call: slot for slot in self._slots if slot.call is not None}
        if not awaited:
            time.sleep(TICK)
            return []
        start = time.monotonic()
        done, _ = ray.wait(list(awaited), timeout=TICK, fetch_local=False)
        if not any(slot.started for slot in self._slots):
            self.seconds_starting += time.monotonic() - start
        return [awaited[call] for call in done]

    def _welcome(self, slot: _Slot) -> None:
        try:
            report = ray.get(slot.call)
        except ray.exceptions.RayError as error:
            self._diagnostics.record("A worker's start", str(error))
            cause = str(error).strip().splitlines()[-1][:200]
            raise RaysglError(f"A worker could not start: {cause}. Install raysgl on every node.") from error
        slot.call, slot.report = None, report
        self._reports.append(report)
        if slot.resource is Resource.GPU:
            self._first_gpu_at = min(self._first_gpu_at, time.monotonic())
        self._progress.detail(f"A worker started on {report.host}, as process {report.pid}, on {report.device}")
        if slot.resource is Resource.GPU and report.device == CPU and not self._gpus_fail:
            self._gpus_fail = True
            self._progress.warn(f"On {report.host}, {unusable(report.problem)}")
            self._update_limits()

    def _collect(self, slot: _Slot, task: Task, queues: Queues, losses: Counter[int]) -> Iterator[tuple[Any, Any]]:
        """The task's key and outcome; or nothing, if it lost its worker and goes to another."""
        try:
            outcome = ray.get(slot.call)
            slot.call = slot.task = None
        except ray.exceptions.RayError as error:
            slot.await_start()
            losses[id(task)] += 1
            if losses[id(task)] < ATTEMPTS:
                self._progress.info("A worker was lost. Its work goes to another.")
                self._progress.detail(str(error))
                queues[_preferred(task)].appendleft(task)
                return
            outcome = Failure(f"It lost {ATTEMPTS} workers: {describe(error)}", str(error))
        slot.count(task)
        if slot.resource is Resource.GPU and _has_cuda_error(outcome):  # its process cannot use the GPU again
            self._release(lambda other: other is slot)
            losses[id(task)] += 1
            if losses[id(task)] < ATTEMPTS:
                self._progress.info("A worker had a CUDA error. Its work goes to a new one.")
                queues[_preferred(task)].appendleft(task)
                return
        self._dispatch(queues)  # before the driver stops to write the result
        yield task.key, outcome

    def _update_limits(self) -> None:
        """How many actors of each kind to ask for. Only --gpus and --workers, or having no core, ask for more nodes."""
        options, present = self._options, ray.cluster_resources()
        gpus, cores = int(present.get("GPU", 0)), int(present.get("CPU", 0))
        gpus_wanted = gpus if options.gpus is None else options.gpus if self._may_grow else min(options.gpus, gpus)
        actors_per_gpu, cap = int(1 / options.gpus_per_worker + 1e-9), options.workers or math.inf
        gpu_actors = int(min(gpus_wanted * actors_per_gpu, cap))
        core_actors = options.workers or max(cores, 1)
        if (
            self._gpus_fail
            and min(cores, core_actors) > gpu_actors
            and all(report.device == CPU for report in self._reports)
        ):
            gpu_actors = 0
            self._release(lambda slot: slot.resource is Resource.GPU and slot.task is None and slot.call is None)
        self._limits = {Resource.GPU: gpu_actors, Resource.CORE: core_actors}
        self._gpus_present, self._cores_present = min(gpu_actors, gpus * actors_per_gpu), cores
        self._looked_at = time.monotonic()

    def _mention_unmet_requests(self) -> None:
        options, info = self._options, self._progress.info
        joining = " Nodes that join will be used." if self._may_grow else ""
        if options.gpus and not self.gpu_workers():
            self._progress.warn(f"--gpus {options.gpus}: this Ray has no GPU, so the work starts on CPUs.{joining}")
        elif options.gpus and self.gpu_workers() < options.gpus // options.gpus_per_worker and not options.workers:
            info(f"--gpus {options.gpus}: this Ray has fewer.{joining}")
        room = max(self._gpus_present, self._cores_present)
        if options.workers and options.workers > room:
            info(f"--workers {options.workers}: this Ray has room for {room}.{joining}")

    def _queues_for(self, resource: Resource, queues: Queues) -> list[deque[Task]]:
        """What an actor of this kind takes. Without GPUs, cores take everything."""
        return list(queues.values()) if resource is Resource.CORE and not self.gpu_workers() else [queues[resource]]

    def _slots_of(self, resource: Resource) -> list[_Slot]:
        return [slot for slot in self._slots if slot.resource is resource]

    def _resize(self, queues: Queues, last: bool) -> None:
        if time.monotonic() - self._looked_at > TICK:
            self._update_limits()
        starved = []
        for resource in Resource:
            slots = self._slots_of(resource)
            waiting = sum(map(len, self._queues_for(resource, queues)))
            running = sum(slot.task is not None for slot in slots)
            wanted = min(self._limits[resource], waiting + running)
            for _ in range(wanted - len(slots)):
                self._add_actor(resource)
            is_needed = resource is Resource.CORE or self.gpu_workers()
            if waiting and is_needed and not any(slot.started for slot in slots):
                starved.append(resource)
        if last and not queues[Resource.GPU]:
            self._release(lambda slot: slot.resource is Resource.GPU and slot.task is None)
        self._watch_starvation(starved)

    def _add_actor(self, resource: Resource) -> None:
        has_gpu = resource is Resource.GPU
        # A GPU actor holds no core, so that neither kind can block the other.
        needs = {"num_cpus": 0, "num_gpus": self._options.gpus_per_worker} if has_gpu else {"num_cpus": 1}
        slot = _Slot(Worker.options(**needs).remote(has_gpu), resource)  # type: ignore[attr-defined]
        slot.await_start()
        self._slots.append(slot)

    def _watch_starvation(self, starved: list[Resource]) -> None:
        now = time.monotonic()
        if not starved or any(slot.task for slot in self._slots):
            self._served_at = self._noticed_at = now
        elif now - self._served_at > self._options.wait:
            raise RaysglError(
                f"No worker got a {starved[0]} in {self._options.wait:g} s. "
                "Add nodes, wait for the other jobs, or raise --wait; the same command resumes."
            )
        elif now - self._noticed_at > NOTICE:
            self._noticed_at = now
            self._progress.warn(f"Waiting for a free {starved[0]} on the cluster.")
            self._release(
                lambda slot: slot.resource not in starved and slot.started
            )  # another job may be waiting for just these

    def _dispatch(self, queues: Queues) -> None:
        for slot in self._slots:
            if slot.call is not None or (slot.resource is Resource.GPU and self._other_gpus_are_starting()):
                continue
            if filled := [queue for queue in self._queues_for(slot.resource, queues) if queue]:
                costliest = max(filled, key=lambda queue: queue[0].cost)
                slot.give(costliest.popleft())

    def _other_gpus_are_starting(self) -> bool:
        if time.monotonic() - self._first_gpu_at >= GPU_GRACE:
            return False
        slots = self._slots_of(Resource.GPU)
        return sum(slot.started for slot in slots) < min(len(slots), self.gpu_workers())

    def _release(self, chosen: Callable[[_Slot], bool]) -> None:
        for slot in list(filter(chosen, self._slots)):
            ray.kill(slot.actor)
            self._slots.remove(slot)


def _has_cuda_error(outcome: Any) -> bool:
    parts = outcome if isinstance(outcome, list) else [outcome]
    return any(isinstance(part, Failure) and "CUDA error" in part.message for part in parts)


def _sent(argument: Any) -> Any:
    if not isinstance(argument, Shared):
        return argument
    if argument.once:
        return argument.make()
    if argument.handle is None:
        argument.handle = ray.put(argument.make())
    return argument.handle
