"""Starting the helper process. Importing MLflow takes it seconds, so a command may start it before its own imports."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from raysgl.runs.tracking.stores import environment

Helper = subprocess.Popen[str]
_spare: ContextVar[Helper | None] = ContextVar("spare_helper", default=None)


@contextmanager
def head_start() -> Iterator[None]:
    """Start the helper that `take_helper` will give. It touches no store until it is told of one."""
    token = _spare.set(_start())
    try:
        yield
    finally:
        if unused := _spare.get():
            with unused:
                unused.kill()
        _spare.reset(token)


def take_helper() -> Helper:
    helper = _spare.get() or _start()
    _spare.set(None)
    return helper


def _start() -> Helper:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "raysgl.runs.tracking.helper"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=environment() | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"},
        start_new_session=True,
    )
