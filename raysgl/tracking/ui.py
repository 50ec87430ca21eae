"""Serving the MLflow UI on a store."""

import contextlib
import os
import socket
import subprocess
import sys

import psutil

from raysgl.errors import RaysglError
from raysgl.progress import Progress
from raysgl.tracking.stores import embedded_path, environment


def serve(uri: str, port: int, progress: Progress) -> None:
    """Serve on loopback until interrupted."""
    if uri.startswith("http"):
        progress.warn(f"The store is a server, and has its own UI: open {uri}")
        return
    if (path := embedded_path(uri)) and not path.exists():
        raise RaysglError(f"There is no store at {path}. Run `raysgl search` here first, or give --tracking-uri.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise RaysglError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from error
    progress.warn(f"The MLflow UI is starting at http://127.0.0.1:{port} (Ctrl-C stops it)")
    progress.warn("To see the runs there, choose an experiment, and switch from GenAI to Model training.")
    settings = {
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "WARNING",
    }
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    server = psutil.Popen(
        [*command, "--uvicorn-opts", "--log-level warning"], env=environment() | settings, stdout=subprocess.DEVNULL
    )
    try:
        if server.wait():
            raise RaysglError("The MLflow UI stopped with an error; its messages are above.")
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [*server.children(recursive=True), server]
            for process in family:
                process.terminate()
            psutil.wait_procs(family, timeout=10)
