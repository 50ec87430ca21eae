"""What a stage needs to know about where its work runs. `compute.pool` opens the pools."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from raysgl.errors import RaysglError, describe
from raysgl.numerics import blocks

SMALLEST_TASK, LARGEST_TASK = 32, 2048  # rows
TASK_SECONDS = 8  # at most, on one core
TASKS = 16  # or more, so that every worker has some


@dataclass
class Shared:
    """A large argument that tasks share. It is made when first needed, and sent to the cluster once."""

    make: Callable[[], Any]
    once: bool = False  # only one task has it, so it is not kept
    handle: Any = None


@dataclass(frozen=True)
class Task:
    """`function(*args)`, somewhere. It returns plain records and writes nothing."""

    key: Any
    function: Callable[..., Any]
    args: tuple[Any, ...]
    cost: float = 0  # the largest go first
    gpu: bool = False  # has use for a GPU, and takes the keyword `device`
    torch: bool = False  # runs torch on the CPU too
    seconds: float = 0  # roughly, on one core


@dataclass(frozen=True)
class Failure:
    """What a task gives in place of its result when it raised, or kept killing its worker."""

    message: str
    traceback: str = ""


@dataclass
class WorkerReport:
    """Where a worker ran, and how many tasks of each kind it did."""

    host: str
    pid: int
    gpus: list[str]
    device: str
    tasks: dict[str, int] = field(default_factory=dict)
    problem: str = ""  # why it does not use its GPU


class Pool(Protocol):
    def map(self, tasks: list[Task], *, last: bool = False) -> Iterator[tuple[Any, Any]]:
        """Give each task's key and result or Failure, as they finish. The list is emptied, to free its arguments.

        `last` says that no later call has work for a GPU.
        """

    def gpu_workers(self) -> int:
        """How many workers with a GPU the pool aims at; 0 if such work goes to the CPU."""

    def gpu_works(self) -> bool:
        """Whether a kernel has run on such a worker's GPU."""


def task_parts(rows: np.ndarray, seconds_each: float) -> list[np.ndarray]:
    """Rows of like work, in parts that are worth a task each."""
    size = min(TASK_SECONDS / seconds_each, len(rows) / TASKS)
    return blocks(rows, int(np.clip(size, SMALLEST_TASK, LARGEST_TASK)))


def attempt(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    try:
        return function(*args, **keywords)
    except RaysglError as error:
        return Failure(str(error), traceback.format_exc())
    except Exception as error:
        return Failure(f"{type(error).__name__}: {describe(error)}", traceback.format_exc())


def result(outcome: Any, work: str) -> Any:
    """The outcome of a task that the run cannot do without."""
    if isinstance(outcome, Failure):
        raise RaysglError(f"{work} failed. {outcome.message}")
    return outcome
