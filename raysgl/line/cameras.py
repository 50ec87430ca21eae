"""A video file and a live camera as sources."""

import io
import os
import queue
import threading
import time
from contextlib import suppress

from PIL import Image

from raysgl.data.pixels.video import frames_of
from raysgl.data.storage.files import sha256
from raysgl.errors import RaysglError
from raysgl.line.record import SeenFile
from raysgl.line.station import Origin, Station

SILENT = 5.0  # seconds without a frame, which raise an alarm
RETRY = 1.0


def _kept_form(frame: Image.Image) -> bytes:
    file = io.BytesIO()
    frame.save(file, "JPEG", quality=97, subsampling=0)
    return file.getvalue()


class VideoFile:
    """Every frame is judged, once."""

    def __init__(self, location: str, name: str, station: Station) -> None:
        self._location, self._name, self._station = location, name, station

    def run(self) -> None:
        while not self._station.stopping.is_set():
            with suppress(RaysglError):  # the station has raised its alarm, and the frame waits
                return self._judge_the_rest()
            self._station.stopping.wait(RETRY)

    def _judge_the_rest(self) -> None:
        station, status = self._station, os.stat(self._location)
        content = sha256(self._location) if status.st_size < 2**30 else f"{status.st_size} {status.st_mtime_ns}"
        place = os.fsencode(f"video {self._name} {content}")
        judged = int(seen.stamp) if (seen := station.record.seen(place)) else 0
        for frame in frames_of(self._location, skip=judged):
            if station.stopping.is_set():
                return
            origin = Origin("camera", self._name, path=f"{self._name}#{judged}")
            judged += 1
            station.store(
                station.judge(frame, origin), _kept_form(frame), origin, SeenFile(place, str(judged), content)
            )
        if judged:
            station.progress.info(f"All {judged} frames of {self._name} are judged.")
        else:
            station.alarms.set("camera", self._name, f"{self._name} is no video that OpenCV can read.")


class Camera:
    """The newest frame is judged. Those that came meanwhile are skipped, and counted."""

    def __init__(self, source: str, name: str, station: Station) -> None:
        self._source, self._name, self._station = source, name, station
        self._newest: queue.Queue[Image.Image] = queue.Queue(1)
        self._skipped = station.metrics.skipped.labels(name)

    def run(self) -> None:
        station, origin, heard = self._station, Origin("camera", self._name), time.monotonic()
        threading.Thread(target=self._receive, daemon=True).start()
        while not station.stopping.is_set():
            try:
                frame = self._newest.get(timeout=0.2)
                station.alarms.set("camera", self._name, "")
                station.store(station.judge(frame, origin), _kept_form(frame), origin)
            except queue.Empty:
                if time.monotonic() - heard > SILENT:
                    station.alarms.set("camera", self._name, f"The camera {self._name} is silent.")
                continue
            except RaysglError:  # the station has raised its alarm
                self._skipped.inc()
            heard = time.monotonic()

    def _receive(self) -> None:
        stopping = self._station.stopping
        while not stopping.is_set():
            for frame in frames_of(self._source):
                with suppress(queue.Empty):
                    self._newest.get_nowait()
                    self._skipped.inc()
                self._newest.put(frame)
                if stopping.is_set():
                    return
            stopping.wait(RETRY)
