"""Progress on stderr: bars in a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from raysgl.urls import redact

LINE_INTERVAL = 10  # seconds between a log's lines


class Progress:
    def __init__(self, *, quiet: bool = False, verbose: bool = False) -> None:
        self.quiet = quiet
        self.verbose = verbose

    def detail(self, message: str) -> None:
        if self.verbose:
            self.warn(message)

    def say(self, message: str) -> None:
        if not self.quiet:
            self.warn(message)

    def warn(self, message: str) -> None:
        tqdm.write(redact(message), file=sys.stderr)
        sys.stderr.flush()

    @contextmanager
    def bar(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        """Gives a function to call with each amount done."""
        hidden = self.quiet or not total
        if hidden or sys.stderr.isatty():
            with tqdm(desc=title, total=total, unit=f" {unit}", disable=hidden) as bar:
                yield bar.update
        else:
            lines = _Lines(self, title, total, unit)
            yield lines.advance
            lines.finish()


class _Lines:
    """A bar's stand-in for a log file."""

    def __init__(self, progress: Progress, title: str, total: int, unit: str) -> None:
        self._progress, self._title, self._total, self._unit = progress, title, total, unit
        self._done = 0
        self._started_at = self._printed_at = time.monotonic()
        # The first step includes the workers' start, so the pace is measured from its end.
        self._first_step = 0
        self._first_step_at = self._started_at

    def advance(self, amount: int) -> None:
        self._done += amount
        now = time.monotonic()
        if not self._first_step:
            self._first_step, self._first_step_at = self._done, now
        if not 0 < self._done < self._total or now - self._printed_at < LINE_INTERVAL:
            return
        line = f"{self._title}: {self._done}/{self._total} {self._unit}"
        if self._done > self._first_step:
            pace = (now - self._first_step_at) / (self._done - self._first_step)
            line += f", {tqdm.format_interval(pace * (self._total - self._done))} left"
        self._printed_at = now
        self._progress.say(line)

    def finish(self) -> None:
        elapsed = tqdm.format_interval(time.monotonic() - self._started_at)
        self._progress.say(f"{self._title}: {self._done} {self._unit} in {elapsed}")
