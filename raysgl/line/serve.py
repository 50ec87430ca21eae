"""`serve`: put a line together, and run it until it is interrupted."""

import ipaddress
import os
import secrets
import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from raysgl.compute.jobs import check_lasting
from raysgl.compute.pool import open_pool
from raysgl.compute.progress import Progress
from raysgl.data.storage.files import check_writable
from raysgl.errors import RaysglError
from raysgl.line.connections import check_sources, connections_of, to_remember
from raysgl.line.options import ServeOptions
from raysgl.line.record import FILE, Record, is_line
from raysgl.line.served import ServedRun
from raysgl.line.server import create_app
from raysgl.line.station import Station
from raysgl.line.versions import Versions
from raysgl.line.workers import Actors, Threads, Workers
from raysgl.runs import lock
from raysgl.urls import is_url
from raysgl.web.serving import link_to, listen, run_app

TOKEN_FILE, TOKEN_VARIABLE = "token", "RAYSGL_TOKEN"


def serve(run_or_line: str, out: str | None, given: Mapping[str, Any]) -> None:
    """`given` are the options that were set now. The others are the line's last."""
    run, line = (None, run_or_line) if is_line(run_or_line) else (run_or_line, out)
    if line is None or (out and os.path.abspath(out) != os.path.abspath(line)):
        raise RaysglError("Give a run and --out LINE, the folder for its record; or only a LINE, to go on with that.")
    _check_line(line)
    options = ServeOptions.parse(given, _remembered(line))
    check_sources(given, options, line)
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    first = ServedRun.open(run, options) if run else None

    with ExitStack() as stack:
        listener = stack.enter_context(listen(options.host, options.port))
        stack.enter_context(lock.locked(line))
        record = stack.enter_context(closing(Record(line, room=options.room * 1e9)))
        station = Station(record, stack.enter_context(closing(_workers(options, progress, stack))), progress)
        versions = stack.enter_context(closing(Versions(station, options)))
        versions.start(first)
        connections = connections_of(options, station)
        record.set("options", to_remember(options))
        threads = [threading.Thread(target=connection.run, daemon=True) for connection in connections]
        for thread in threads:
            thread.start()
            stack.callback(thread.join, 3)
        stack.callback(station.stopping.set)

        token = _token(line)
        on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        app = create_app(station, versions, token, on_loopback=on_loopback)
        print(f"Serving at {link_to(listener, token)}", flush=True)
        run_app(app, listener)


def _check_line(line: str) -> None:
    if is_url(line):
        raise RaysglError("LINE holds a database, so it must be on a disk. Give --out a folder.")
    check_lasting(line, "--out", "/shared/lines/name")
    check_writable(line, folder=True)
    if os.path.isdir(line) and not is_line(line) and set(os.listdir(line)) - {lock.NAME}:
        raise RaysglError(f"{line} is not a line: it holds files, but no {FILE}. Give --out a new or empty folder.")


def _remembered(line: str) -> dict[str, Any]:
    if not is_line(line):
        return {}
    with closing(Record(line)) as record:
        return record.setting("options", {})


def _workers(options: ServeOptions, progress: Progress, stack: ExitStack) -> Workers:
    if options.address:
        pool = stack.enter_context(open_pool(options, progress))
        pool.gpu_workers()  # it joins now, on the main thread
        return Actors(pool)
    return Threads(options.workers, may_use_gpu=options.gpus != 0)


def _token(line: str) -> str:
    """Only its owner can read the file."""
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        return token
    with open(os.open(os.path.join(line, TOKEN_FILE), os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        if not (token := file.read().strip()):
            file.write(token := secrets.token_urlsafe(24))
    return token
