"""Joining a Ray cluster, or starting a private one."""

import contextlib
import logging
import os
import random
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib
import psutil

from raysgl.compute.devices import CUDA, usable_device
from raysgl.compute.diagnostics import Diagnostics
from raysgl.compute.progress import Progress
from raysgl.errors import RaysglError, describe

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
ACTOR_BYTES, DRIVER_BYTES = 700 * 2**20, 1500 * 2**20  # the second is for Ray's own processes too
INTERRUPTS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def connected(address: str | None, workers: int | None, progress: Progress, diagnostics: Diagnostics) -> Iterator[None]:
    """Use the Ray that this process has, else the named cluster or the job's, else an embedded one.

    Whatever this starts is gone at the end, and so are its changes to the process.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS")
    handlers = {number: signal.getsignal(number) for number in INTERRUPTS}
    stack = ExitStack()
    try:
        stack.enter_context(_process_state_kept())
        os.environ.update(QUIET)
        progress.info(f"Joining Ray at {address}" if address else "Starting Ray")
        try:
            _start(stack, address, workers, progress, diagnostics)
        except SystemExit:  # Ray's own handler of SIGTERM, which holds until ours is back
            raise KeyboardInterrupt from None
        except Exception as error:
            what = f"join Ray at {address}" if address else "start Ray"
            remedy = "Check the address and the token" if address else "Use --workers 0 to work without it"
            if not address:
                diagnostics.record("Starting Ray", traceback.format_exc())
            raise RaysglError(f"Cannot {what}: {describe(error).rstrip('.')}. {remedy}.") from error
        _handle(handlers)
        yield
    finally:
        _handle(dict.fromkeys(INTERRUPTS, lambda *_: None))  # an interrupt here would leave processes and files behind
        try:
            stack.close()
        finally:
            _handle(handlers)


def _start(
    stack: ExitStack, address: str | None, workers: int | None, progress: Progress, diagnostics: Diagnostics
) -> None:
    import ray

    from raysgl.compute import ray_private

    logger = logging.getLogger("ray")
    stack.callback(logger.setLevel, logger.level)
    output = {"log_to_driver": progress.verbose, "logging_level": logging.INFO if progress.verbose else logging.ERROR}
    if address:
        _check_reachable(address)
        stack.enter_context(ray_private.token_read_afresh())
        stack.callback(ray.shutdown)
        ray.init(address=address, **output)
        return
    attempt = stack.enter_context(ExitStack())
    try:
        _start_embedded(attempt, workers, progress, diagnostics, output)
    except ray.exceptions.AuthenticationError:
        # Both ends are ours. Ray has refused itself, though rarely, in a process that had used another Ray before.
        attempt.close()
        _start_embedded(attempt, workers, progress, diagnostics, output)


def _start_embedded(
    stack: ExitStack, workers: int | None, progress: Progress, diagnostics: Diagnostics, output: dict[str, Any]
) -> None:
    import ray

    from raysgl.compute import ray_private

    stack.enter_context(ray_private.loopback_only())
    # A token of its own, so that Ray neither writes one to the user's home nor says so.
    stack.enter_context(ray_private.token_read_afresh(default=secrets.token_hex(32)))
    # Socket paths are short, so this cannot follow TMPDIR.
    folder = tempfile.mkdtemp(prefix="raysgl-", dir="/tmp" if os.name == "posix" else None)
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    stack.callback(diagnostics.keep_ray_logs, ray_private.logs_in(folder))
    stack.callback(_end_stragglers, folder)
    stack.callback(ray.shutdown)
    cores = max(workers, joblib.cpu_count()) if workers else cores_with_memory(progress)
    gpus = None if usable_device().name == CUDA else 0  # Ray would also count those that torch cannot use
    ray_private.init_in(folder, address="local", include_dashboard=False, num_cpus=cores, num_gpus=gpus, **output)


def cores_with_memory(progress: Progress) -> int:
    from raysgl.compute import ray_private

    cores, free = joblib.cpu_count(), ray_private.free_memory()
    room = max(1, (free - DRIVER_BYTES) // ACTOR_BYTES)
    if room < cores:
        progress.info(
            f"{free / 2**30:.1f} GiB of free memory is enough for {room} of {cores} cores. --workers overrules this."
        )
    return min(cores, room)


def _check_reachable(address: str) -> None:
    """Ray retries a dead address for many minutes."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


def _end_stragglers(folder: str) -> None:
    """`ray.shutdown` does not know the processes of a start that was cut short. They name our folder."""
    ended = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if any(folder in word for word in child.cmdline()):
                child.kill()
                ended.append(child)
    psutil.wait_procs(ended, timeout=5)


def _handle(handlers: dict[signal.Signals, Any]) -> None:
    if threading.current_thread() is threading.main_thread():
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def _process_state_kept() -> Iterator[None]:
    environment = dict(os.environ)
    excepthook = sys.excepthook
    random_state = random.getstate()  # Ray draws its ports from the global generator
    try:
        yield
    finally:
        for name in set(os.environ) - set(environment):
            del os.environ[name]
        os.environ.update(environment)
        sys.excepthook = excepthook
        random.setstate(random_state)
