"""Serving the MLflow UI on a store."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
import webbrowser
from collections.abc import Callable

import psutil

from raysgl.compute.progress import Progress
from raysgl.errors import RaysglError, unknown
from raysgl.runs.tracking.stores import embedded_path, environment, follow_artifacts
from raysgl.runs.tracking.views import OPENING_PAGE, runs_view
from raysgl.urls import shown_url

_SERVER = ("-P", "-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", "1", "--app-name", "raysgl")
_SETTINGS = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_LOGGING_LEVEL": "WARNING"}


def serve(uri: str, port: int, method: str | None, progress: Progress) -> None:
    """Serve on loopback until interrupted."""
    if uri.startswith("http"):
        _announce(
            "The store is a server, and has its own UI: open",
            _opening_view(uri.rstrip("/"), method, _shared_view) or uri,
        )
        return
    if path := embedded_path(uri):
        if not path.exists():
            raise RaysglError(f"There is no store at {path}. Run `raysgl search` here first, or give --tracking-uri.")
        follow_artifacts(path)
    _check_free(port)
    progress.warn("The MLflow UI is starting (Ctrl-C stops it)")
    command = [sys.executable, *_SERVER, "--port", str(port), "--uvicorn-opts", "--log-level warning"]
    settings = environment() | _SETTINGS | {"MLFLOW_BACKEND_STORE_URI": uri}
    server = psutil.Popen(command, env=settings, stdout=subprocess.DEVNULL)
    try:
        while server.poll() is None and not (link := _opening_view(f"http://127.0.0.1:{port}", method, _own_view)):
            psutil.wait_procs([server], timeout=0.3)
        if server.poll() is None:
            print("Open", link, file=sys.stderr, flush=True)
            if sys.stdout.isatty():
                webbrowser.open(link or "")
        if server.wait():
            raise RaysglError("The MLflow UI stopped with an error; its messages are above.")
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [*server.children(recursive=True), server]
            for process in family:
                process.terminate()
            psutil.wait_procs(family, timeout=10)


def _announce(words: str, link: str) -> None:
    """The view is kept from `shown_url`, which would take its `viewStateShareKey` for a secret."""
    server, mark, view = link.partition("#")
    print(words, f"{shown_url(server)}{mark}{view}", file=sys.stderr, flush=True)


def _check_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise RaysglError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from error


def _opening_view(server: str, method: str | None, link_to: Callable[[str, str, str | None], str]) -> str | None:
    """That of the experiment with the latest command. None while the server does not answer."""
    try:
        experiments = _post(server, "experiments/search", max_results=1000).get("experiments", [])
        ids = [experiment["experiment_id"] for experiment in experiments]
        runs = _post(server, "runs/search", experiment_ids=ids, filter="tags.level = 'run'", max_results=1).get("runs")
        if runs and method:
            _check_method(server, runs[0]["info"]["experiment_id"], method)
        return link_to(server, runs[0]["info"]["experiment_id"], method) if runs else server
    except (OSError, ValueError):
        return None


def _check_method(server: str, experiment: str, method: str) -> None:
    runs = _post(server, "runs/search", experiment_ids=[experiment], filter="tags.level = 'run'", max_results=1000)
    keys = {metric["key"] for run in runs["runs"] for metric in run["data"].get("metrics", [])}
    if not (tested := sorted(key.removeprefix("auc_") for key in keys if key.startswith("auc_"))):
        raise RaysglError("No run in this experiment has tested a method. Leave out --method.")
    if method not in tested:
        raise unknown("method", method, tested)


def _own_view(server: str, experiment: str, method: str | None) -> str:
    query = {"experiment": experiment} | ({"method": method} if method else {})
    return f"{server}{OPENING_PAGE}?{urllib.parse.urlencode(query)}"


def _shared_view(server: str, experiment: str, method: str | None) -> str:
    """Another server's UI takes a table's columns only from a view that is saved with the experiment."""
    view, key = runs_view(method), f"raysgl-{method}" if method else "raysgl"
    query: dict[str, object] = {"viewStateShareKey": key}
    try:
        tag = {"key": f"mlflow.sharedViewState.{key}", "value": json.dumps(view)}
        _post(server, "experiments/set-experiment-tag", experiment_id=experiment, **tag)
    except urllib.error.HTTPError:  # a store that may only be read still shows the right rows
        query = {"searchFilter": view["searchFilter"]}
    encoded = urllib.parse.urlencode({"workflowType": "machine_learning"} | query, quote_via=urllib.parse.quote)
    return f"{server}/#/experiments/{experiment}/runs?{encoded}"


def _post(server: str, endpoint: str, **query: object) -> dict:
    address = f"{server}/api/2.0/mlflow/{endpoint}"
    request = urllib.request.Request(address, json.dumps(query).encode(), {"Content-Type": "application/json"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=10) as answer:
        return json.load(answer)
