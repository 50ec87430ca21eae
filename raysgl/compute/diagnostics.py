"""What is kept after a failure: the workers' tracebacks, and Ray's logs."""

import contextlib
import shutil
import tempfile
from functools import cached_property
from pathlib import Path

from raysgl.compute.progress import Progress
from raysgl.urls import is_url, redact


class Diagnostics:
    """Writes to a new folder in `run`, or to a temporary one. Nothing is written while all goes well.

    A disk that is too full for these files must not hide the failure itself, so their own errors are passed over.
    """

    def __init__(self, run: str | None, progress: Progress) -> None:
        self._run = None if run is None or is_url(run) else run
        self._progress = progress
        self._kept: set[str] = set()
        self.has_failures = False

    def record(self, work: str, details: str) -> None:
        self.has_failures = True
        entry = redact(f"{work} failed.\n{details}")
        self._progress.detail(entry)
        with contextlib.suppress(OSError), open(self._folder / "tracebacks.txt", "a", encoding="utf-8") as file:
            print(entry, file=file, flush=True)
            self._kept.add("tracebacks")

    def keep_ray_logs(self, logs: Path) -> None:
        if self.has_failures:
            with contextlib.suppress(OSError):
                shutil.copytree(logs.resolve(strict=True), self._folder / "ray")
                self._kept.add("Ray's logs")

    def announce(self) -> None:
        if self._kept:
            self._progress.warn(f"Kept {' and '.join(sorted(self._kept, reverse=True))} in {self._folder}")

    @cached_property
    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="logs-" if self._run else "raysgl-logs-", dir=self._run))
