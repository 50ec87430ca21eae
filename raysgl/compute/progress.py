"""Progress on stderr: bars in a terminal, and plain lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from raysgl.urls import redact

LINE_INTERVAL = 10  # seconds between a log's lines
_LOG_STYLE: dict[str, Any] = {
    "bar_format": "{desc}: {n}/{total}{unit}, {remaining} left",
    "miniters": 1,
    "leave": False,
    "position": 0,
}


class Progress:
    def __init__(self, *, quiet: bool = False, verbose: bool = False) -> None:
        self.quiet = quiet
        self.verbose = verbose

    def detail(self, message: str) -> None:
        if self.verbose:
            self.warn(message)

    def info(self, message: str) -> None:
        if not self.quiet:
            self.warn(message)

    def warn(self, message: str) -> None:
        tqdm.write(redact(message), file=sys.stderr)
        sys.stderr.flush()

    @contextmanager
    def bar(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        """Gives a function to call with each amount done."""
        hidden = self.quiet or not total
        in_log = not (hidden or sys.stderr.isatty())
        style = {"file": _Log(), "mininterval": LINE_INTERVAL, "delay": LINE_INTERVAL, **_LOG_STYLE} if in_log else {}
        with tqdm(desc=title, total=total, unit=f" {unit}", disable=hidden, **style) as bar:
            yield bar.update
            if in_log:
                self.info(f"{title}: {bar.n} {unit} in {tqdm.format_interval(bar.format_dict['elapsed'])}")


class _Log:
    """Gives each state of a bar a line of its own."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
