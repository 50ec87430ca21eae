"""/metrics, for Prometheus. Counters start at 0 with the server."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from raysgl.line.alarms import KINDS, Alarms
from raysgl.scoring.defects import Verdict


class Metrics:
    def __init__(self, alarms: Alarms) -> None:
        self._alarms, self._registry = alarms, (registry := CollectorRegistry())
        ProcessCollector(registry=registry)
        self.verdicts = Counter("raysgl_verdicts", "Pictures that were judged.", ["verdict"], registry=registry)
        self.seconds = Histogram("raysgl_judging_seconds", "From a picture to its verdict.", registry=registry)
        self.refused = Counter("raysgl_refused", "Requests that were answered with 503.", registry=registry)
        self.skipped = Counter("raysgl_skipped_frames", "Frames that were not judged.", ["camera"], registry=registry)
        self.behind = Gauge("raysgl_sink_backlog", "Verdicts that a sink still lacks.", ["sink"], registry=registry)
        self._raised = Gauge("raysgl_alarms", "Alarms that are on.", ["kind"], registry=registry)
        for verdict in Verdict:
            self.verdicts.labels(verdict.value)

    def text(self) -> bytes:
        kinds = [alarm["kind"] for alarm in self._alarms.current()]
        for kind in KINDS:
            self._raised.labels(kind).set(kinds.count(kind))
        return generate_latest(self._registry)

    def skipped_frames(self) -> int:
        samples = (sample for metric in self.skipped.collect() for sample in metric.samples)
        return round(sum(sample.value for sample in samples if sample.name.endswith("_total")))
