"""The driver's side of logging: it hands records to a helper process, and never waits for the store until the end.

A process of its own keeps MLflow's start-up and retries off the critical path, keeps its global state out of the
user's Python, and outlives a killed driver for long enough to mark the run killed.
"""

import contextlib
import json
import queue
import subprocess
import threading
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from raysgl.compute.progress import Progress
from raysgl.runs.tracking.process import Helper, take_helper

MOST_CHILDREN = 50  # with more categories, the table among the artifacts stands in for their runs
STOP_SECONDS = 15  # what an interrupted run waits for the helper


class Tracker:
    """Every record may be sent again: the helper writes only what the store lacks. `uri=None` logs nothing."""

    def __init__(self, uri: str | None, experiment: str, run_id: str, progress: Progress) -> None:
        self._progress, self._uri = progress, uri
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._process: Helper | None = None
        if uri:
            self._process = take_helper()
            self._send({"uri": uri, "experiment": experiment, "id": run_id})  # not in argv: it may hold a password
            threading.Thread(target=self._feed, args=(self._process.stdin,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._process:
            self._send({"end": "FAILED" if isinstance(error, Exception) else "KILLED", "now": True})
            self._lines.put(None)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
            self._close()

    def log(
        self,
        key: tuple[str, ...] = (),
        *,
        name: str | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float] | None = None,
        step: int = 0,
    ) -> None:
        """Add to a run. `key` is () for the parent, (method,) for its child, and (method, category) below that.

        A cleaning has no methods, so its ("", category) is a child of the parent.
        """
        self._send(
            {
                "key": key,
                "name": name,
                "params": params or {},
                "tags": tags or {},
                "metrics": metrics or {},
                "step": step,
            }
        )

    def log_dataset(self, name: str, digest: str, source: str) -> None:
        self._send({"dataset": {"name": name, "digest": digest, "source": source}})

    def mark_replaced(self, run_ids: list[str]) -> None:
        if run_ids:
            self._send({"replaces": run_ids})

    def keep_categories(self, names: list[str]) -> None:
        """Delete the runs of a cleaning's other categories, which DATA no longer has."""
        self._send({"categories": names})

    def attach(self, run: str, files: list[str], model_metrics: Mapping[str, float] | None) -> None:
        """Copy these files of a RUN to the parent, and with `model_metrics` its models as a pyfunc model."""
        self._send({"run": run, "files": files, "model_metrics": model_metrics})

    def register(self, name: str) -> None:
        """Make the attached model the next version of a registered one."""
        self._send({"register": name})

    def finish(self, *, failed: bool = False) -> str | None:
        """Wait until all is logged, or the store has stayed away for too long. Gives the parent run's id."""
        if self._process is None:
            return None
        self._send({"end": "FAILED" if failed else "FINISHED", "now": False})
        assert self._process.stdout is not None
        answer = json.loads(self._process.stdout.readline() or '{"error": "its helper process died"}')
        self._lines.put(None)
        self._close()
        if answer.get("error"):
            self._progress.warn(
                f"The results are written, but not all are logged to {self._uri}: {answer['error']}. "
                "The same command logs them later."
            )
        return answer.get("run_id")

    def _send(self, record: Mapping[str, Any]) -> None:
        if self._process:
            self._lines.put(json.dumps(record) + "\n")

    def _feed(self, pipe: Any) -> None:
        with contextlib.suppress(OSError), pipe:
            while (line := self._lines.get()) is not None:
                pipe.write(line)
                pipe.flush()

    def _close(self) -> None:
        assert self._process is not None and self._process.stdout is not None
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        self._process = None
