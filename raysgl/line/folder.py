"""A watched folder as a source. Its files are only read."""

import hashlib
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from joblib import cpu_count

from raysgl.data.formats.listing import NOT_IMAGES, is_litter
from raysgl.data.pixels import images
from raysgl.errors import RaysglError, describe
from raysgl.line.record import SeenFile
from raysgl.line.station import Origin, Station
from raysgl.scoring.reasons import UNREADABLE

PAUSE = 0.1  # seconds between looks, at least
IDLE_SHARE = 10  # and this many times what a look takes, so that a full folder does not slow the verdicts
SETTLED = 0.3  # seconds for which a file must not change
PATIENCE = 15  # and a file that cannot be read, since its writer may only have paused
UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")


class _File(NamedTuple):
    location: str
    stamp: str
    changed: int  # for judging in order


class WatchedFolder:
    """It looks again and again, since a network drive sends no events."""

    def __init__(self, folder: str, station: Station) -> None:
        self._folder, self._station = folder, station
        self._since: dict[_File, float] = {}  # when each unjudged file was first seen as it is now
        self._unreadable: set[_File] = set()

    def run(self) -> None:
        station = self._station
        with ThreadPoolExecutor(cpu_count()) as threads:
            while not station.stopping.is_set():
                start, pause = time.monotonic(), 1.0
                try:
                    ready = self._ready()
                    pause = max(PAUSE, IDLE_SHARE * (time.monotonic() - start))
                    list(threads.map(self._judge, ready))
                    station.alarms.set("folder", self._folder, "")
                except OSError as error:
                    cause = error.strerror or describe(error)
                    station.alarms.set("folder", self._folder, f"{self._folder} cannot be read: {cause}.")
                except RaysglError:  # the station has raised its alarm, and the files wait
                    pause = 1.0
                station.stopping.wait(min(pause, SETTLED) if self._since else pause)

    def _ready(self) -> list[_File]:
        now, record = time.monotonic(), self._station.record
        new = [file for file in _files_in(self._folder) if _stamp_of(record.seen(self._key(file))) != file.stamp]
        self._since = {file: self._since.get(file, now) for file in new}
        self._unreadable &= self._since.keys()
        ready = [file for file in new if now - self._since[file] >= (PATIENCE if file in self._unreadable else SETTLED)]
        return sorted(ready, key=lambda file: (file.changed, file.location))

    def _judge(self, file: _File) -> None:
        station, path = self._station, os.path.relpath(file.location, self._folder).replace(os.sep, "/")
        if station.stopping.is_set():
            return
        try:
            picture, problem = images.read_file(file.location), ""
        except (OSError, images.UnreadableError) as error:
            picture, problem = b"", getattr(error, "strerror", None) or describe(error)
        if _as_it_is(file.location) != file:
            return
        seen = SeenFile(self._key(file), file.stamp, hashlib.sha256(picture).hexdigest())
        if (earlier := station.record.seen(seen.place)) and earlier.content == seen.content:
            station.record.see(seen)
            return

        judge = station.run.judge
        product = next((name for name in path.split("/")[:-1] if name in judge.products), "")
        origin = Origin("folder", product=product, path=os.fsencode(path).decode(errors="backslashreplace"))
        verdict = judge.unreadable(problem, product) if problem else station.judge(picture, origin)
        if verdict.reason.startswith(UNREADABLE) and file not in self._unreadable:
            self._unreadable.add(file)
        else:
            station.store(verdict, picture, origin, seen)

    def _key(self, file: _File) -> bytes:
        """It stays the same if the folder moves."""
        return os.fsencode(os.path.basename(self._folder) + file.location.removeprefix(self._folder))


def _stamp_of(seen: SeenFile | None) -> str:
    return seen.stamp if seen else ""


def _as_it_is(location: str) -> _File | None:
    try:
        status = os.stat(location)
    except OSError:
        return None
    return _File(location, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}", status.st_mtime_ns)


def _files_in(folder: str) -> Iterator[_File]:
    """Whatever may be a picture. A subfolder may vanish meanwhile."""
    os.scandir(folder).close()
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not is_litter(name)]
        for name in names:
            location = os.path.join(parent, name)
            is_other = is_litter(name) or name.lower().endswith((*NOT_IMAGES, *UNFINISHED))
            if not is_other and os.path.isfile(location) and (file := _as_it_is(location)):
                yield file
