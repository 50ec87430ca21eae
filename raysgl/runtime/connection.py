"""Joining a Ray cluster, or starting a private one."""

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
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import joblib

from raysgl.errors import RaysglError, describe
from raysgl.progress import Progress

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}


@contextmanager
def connected(address: str | None, workers: int | None, progress: Progress) -> Iterator[None]:
    """Use the Ray that this process has, else the named cluster or the job's, else an embedded one.

    Whatever this starts is gone at the end, and so are its changes to the process.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, QUIET))
        stack.enter_context(mock.patch.object(sys, "excepthook", sys.excepthook))
        stack.callback(random.setstate, random.getstate())  # Ray draws its ports from the global generator
        import ray

        stack.callback(logging.getLogger("ray").setLevel, logging.getLogger("ray").level)
        progress.say(f"Joining Ray at {address}" if address else "Starting Ray")
        settings = {"address": address} if address else _embedded(stack, workers)
        stack.callback(ray.shutdown)
        handler = signal.getsignal(signal.SIGTERM)
        try:
            if address:
                _check_reachable(address)
            ray.init(**settings, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            what = f"join Ray at {address}" if address else "start Ray"
            remedy = "Check the address and the token" if address else "Use --workers 0 to work without it"
            raise RaysglError(f"Cannot {what}: {describe(error).rstrip('.')}. {remedy}.") from error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
        yield


def _check_reachable(address: str) -> None:
    """Ray retries a dead address for many minutes."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


def _embedded(stack: ExitStack, workers: int | None) -> dict[str, Any]:
    from ray._private import node, ray_constants

    # With clusters switched off, Ray binds to loopback, and does not find its address by way of a public DNS server.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    # Without a dashboard, the API server's one job is usage reports, and it asks cloud metadata addresses even
    # when those are off. Ray has no switch for that.
    stack.enter_context(mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None))
    # A token of its own, so that Ray neither writes one to the user's home nor says so.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Socket paths are short, so this cannot follow TMPDIR.
    logs = tempfile.mkdtemp(prefix="raysgl-", dir="/tmp" if os.name == "posix" else None)
    stack.callback(shutil.rmtree, logs, ignore_errors=True)
    cores = max(workers or 0, joblib.cpu_count())
    return {"address": "local", "include_dashboard": False, "num_cpus": cores, "_temp_dir": logs}
