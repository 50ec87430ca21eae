"""One driver to a RUN. A dead driver's lock blocks nobody."""

import contextlib
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import filelock
import psutil

from raysgl.data.storage.files import filesystem, reaching
from raysgl.errors import RaysglError
from raysgl.urls import is_url

NAME = ".lock"
HEARTBEAT = 2  # seconds
PATIENCE = 20  # a lease that stands still for this long is dead
LONGEST_WAIT = 15  # seconds; enough for a review to write its tables


@contextlib.contextmanager
def locked(run: str, *, waits: bool = False) -> Iterator[None]:
    """`waits` outlasts a brief holder. It is for a caller that has read nothing yet, since the run may change."""
    busy = RaysglError(f"Another raysgl is working on {run}. Wait for it, or choose another --out.")
    with contextlib.ExitStack() as stack:
        with reaching(f"write to {run}"):
            if is_url(run):
                stack.enter_context(_lease(*filesystem(f"{run}/{NAME}"), busy))
            else:
                os.makedirs(run, exist_ok=True)
                timeout = LONGEST_WAIT if waits else 0
                try:  # the operating system releases it when we die
                    stack.enter_context(filelock.FileLock(os.path.join(run, NAME), timeout=timeout))
                except filelock.Timeout:
                    raise busy from None
        yield


@contextlib.contextmanager
def _lease(fs: Any, path: str, busy: RaysglError) -> Iterator[None]:
    """An object store has no locks, so the holder keeps rewriting a small file."""

    def stamp() -> bytes:
        return json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "beat": uuid.uuid4().hex}).encode()

    def beat() -> None:
        while not done.wait(HEARTBEAT):
            with contextlib.suppress(Exception):  # the run's own writes will report a store that stays away
                fs.pipe_file(path, stamp())

    with contextlib.suppress(FileNotFoundError):
        seen = fs.cat_file(path)
        holder = json.loads(seen)
        if holder["host"] != socket.gethostname() or psutil.pid_exists(holder["pid"]):
            for _ in range(PATIENCE):
                time.sleep(1)
                if fs.cat_file(path) != seen:
                    raise busy
        fs.rm_file(path)
    try:
        fs.pipe_file(path, stamp(), mode="create")
    except FileExistsError:
        raise busy from None
    done = threading.Event()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join(5)
        with contextlib.suppress(Exception):
            fs.rm_file(path)
