"""Progress on stderr: bars in a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from raysgl.errors import redact

LINE_INTERVAL = 10  # seconds between a log's lines


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self.quiet = quiet

    def say(self, message: str) -> None:
        if not self.quiet:
            self.warn(message)

    def warn(self, message: str) -> None:
        tqdm.write(redact(message), file=sys.stderr)
        sys.stderr.flush()

    @contextmanager
    def bar(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        """Gives a function to call with each amount done."""
        if sys.stderr.isatty() or self.quiet or not total:
            with tqdm(desc=title, total=total, unit=f" {unit}", disable=self.quiet or not total) as bar:
                yield bar.update
            return
        done, start = 0, time.monotonic()
        last, first, first_at = start, 0, start

        def advance(amount: int) -> None:
            nonlocal done, last, first, first_at
            done, now = done + amount, time.monotonic()
            if not first:  # the first step includes the workers' start, so it says nothing of the pace
                first, first_at = done, now
            if 0 < done < total and now - last >= LINE_INTERVAL:
                line, last = f"{title}: {done}/{total} {unit}", now
                if done > first:
                    line += f", {tqdm.format_interval((now - first_at) * (total - done) / (done - first))} left"
                self.say(line)

        yield advance
        self.say(f"{title}: {done} {unit} in {tqdm.format_interval(time.monotonic() - start)}")
