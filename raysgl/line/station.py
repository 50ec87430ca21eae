"""The middle of a line: every source's pictures are judged, stored and watched for drift here."""

import hashlib
import math
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from raysgl.compute.progress import Progress
from raysgl.errors import RaysglError, describe
from raysgl.line.alarms import Alarms
from raysgl.line.drift import Drift
from raysgl.line.metrics import Metrics
from raysgl.line.record import Record, RecordError, Row, SeenFile
from raysgl.line.served import ServedRun
from raysgl.line.workers import Workers
from raysgl.scoring.defects import DefectVerdict
from raysgl.scoring.inspector import Picture

MOST_WATCHED = 64  # pairs of a camera and a product
NEARLY_FULL = 200 * 10**6  # free bytes
DRIFTS = ("light", "focus", "position", "look", "rejects")


class BusyError(RaysglError):
    """More pictures wait than the workers should hold."""


@dataclass(frozen=True)
class Origin:
    source: str  # http, folder or camera
    camera: str = ""
    serial: str = ""
    product: str = ""  # that is due
    path: str = ""


class Station:
    def __init__(self, record: Record, workers: Workers, progress: Progress) -> None:
        self.record, self.workers, self.progress = record, workers, progress
        self.alarms = Alarms(progress)
        self.metrics = Metrics(self.alarms)
        self.stopping = threading.Event()
        self.stored = threading.Condition()  # tells the sinks of each verdict
        self.last_id = record.last_id()
        self._places = threading.Semaphore(workers.capacity)
        self._drifts: dict[str, Drift] = {}  # the latest last
        self._watching = threading.Lock()
        self.run: ServedRun

    def warm_up(self, run: ServedRun) -> ServedRun:
        """It raises if the run cannot judge."""
        self.workers.judge(run.judge, run.sample, "")
        return run

    def take(self, run: ServedRun) -> None:
        """Pictures that are on their way finish with the earlier run."""
        with self._watching:
            self.run = run
            for subject in list(self._drifts):
                self._forget(subject)

    @contextmanager
    def admitted(self) -> Iterator[None]:
        """For a request. A folder or a camera has only a few pictures on their way, and needs no place."""
        if not self._places.acquire(blocking=False):
            raise BusyError("Too many pictures are waiting. This one was not judged.")
        try:
            yield
        finally:
            self._places.release()

    def inspect(self, picture: bytes, origin: Origin) -> Row:
        return self.store(self.judge(picture, origin), picture, origin)

    def judge(self, picture: Picture, origin: Origin) -> DefectVerdict:
        """It raises if the fault is not the picture's, so that the picture can come again."""
        judge = self.run.judge
        if origin.product and origin.product not in judge.products and len(judge.products) > 1:
            return judge.unusable(f"no model for the product {origin.product}", origin.product)
        try:
            with self.metrics.seconds.time():
                verdict = self.workers.judge(judge, picture, origin.product)
        except RaysglError as error:
            self.alarms.set("judging", "", str(error))
            raise
        except Exception as error:  # one picture must not stop the line
            if self.stopping.is_set():
                raise BusyError("The server is stopping.") from error
            verdict = judge.unusable(f"it could not be judged: {describe(error)}", origin.product)
        self.alarms.set("judging", "", "")
        return verdict

    def store(self, verdict: DefectVerdict, picture: bytes, origin: Origin, file: SeenFile | None = None) -> Row:
        try:
            row = self.record.add(_cells(verdict, picture, origin), picture, file)
        except RecordError as error:
            self.alarms.set("record", "", f"Verdicts cannot be stored. {error}")
            raise
        self.alarms.set("record", "", "")
        self.metrics.verdicts.labels(verdict.verdict.value).inc()
        with self.stored:
            self.last_id = max(self.last_id, row["id"])
            self.stored.notify_all()
        self._watch(verdict, origin.camera)
        return row

    def look_at_the_disk(self) -> None:
        free = shutil.disk_usage(self.record.folder).free
        self.alarms.set("disk", "", f"The disk is nearly full: {free // 10**6} MB are free." * (free < NEARLY_FULL))

    def _watch(self, verdict: DefectVerdict, camera: str) -> None:
        with self._watching:
            products = self.run.judge.products
            product = verdict.product if len(products) > 1 else next(iter(products))
            subject = ", ".join(filter(None, [camera, product if len(products) > 1 else ""]))
            drift = self._drifts.pop(subject, None) or Drift(self.run.references.get(product))
            self._drifts[subject] = drift
            if len(self._drifts) > MOST_WATCHED:
                self._forget(next(iter(self._drifts)))
            drift.add(verdict)
            findings = drift.findings()
            for kind in DRIFTS:
                message = findings.get(kind, "")
                self.alarms.set(kind, subject, f"{subject}: {message}" if subject and message else message)

    def _forget(self, subject: str) -> None:
        del self._drifts[subject]
        for kind in DRIFTS:
            self.alarms.set(kind, subject, "")


def _cells(verdict: DefectVerdict, picture: bytes, origin: Origin) -> dict[str, Any]:
    """The columns of `score`, and where the picture came from."""
    cells = {"source": origin.source, "camera": origin.camera, "serial": origin.serial}
    row = verdict.row(origin.path, origin.product, "", hashlib.sha256(picture).hexdigest())
    row |= {"product": origin.product or verdict.product, "region_list": verdict.region_list()}
    row |= {"width": verdict.size[0], "height": verdict.size[1]}
    return cells | row | {"score": verdict.score if math.isfinite(verdict.score) else None}
