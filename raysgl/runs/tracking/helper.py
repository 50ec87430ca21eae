"""The process that talks to MLflow. It reads records from stdin, retries each until it is stored, and answers once."""

import gc
import json
import os
import queue
import signal
import sys
import threading
import time
from typing import Any

from raysgl.errors import describe

PATIENCE = 15  # seconds that a finished run waits for a store that does not answer


class Inbox:
    """The driver's records, in order."""

    def __init__(self) -> None:
        self.records: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.ending = threading.Event()
        self.urgent_end: str | None = None  # a status. From then on, only the parent and this are still written

    def listen(self) -> None:
        for line in sys.stdin:
            record: Any = json.loads(line) if line.endswith("\n") else {"end": "KILLED", "now": True}
            if record.get("now"):
                self.hurry(record["end"])
            self.records.put(record)
            if "end" in record:
                self.ending.set()
        self.hurry("KILLED")  # the driver is gone

    def hurry(self, status: str) -> None:
        self.urgent_end = self.urgent_end or status
        self.records.put({"end": status})


def main() -> None:
    answer, sys.stdout = sys.stdout, sys.stderr  # MLflow prints links
    inbox = Inbox()
    signal.signal(signal.SIGTERM, lambda *_: inbox.hurry("KILLED"))
    threading.Thread(target=inbox.listen, daemon=True).start()
    gc.set_threshold(100_000)  # as the command line does
    from raysgl.runs.tracking.writer import Writer  # it takes seconds, in which a signal must already be heard

    start = inbox.records.get()
    if "end" in start:  # the command stopped before it had a run
        os._exit(0)
    writer = Writer(start["uri"], start["experiment"], start["id"])
    error = _write_all(inbox, writer)
    print(json.dumps({"run_id": writer.parent_id, "error": error}), file=answer, flush=True)
    os._exit(0)  # the listener may be blocked on stdin


def _write_all(inbox: Inbox, writer: Any) -> str:
    """Gives the first error that was given up on. A failed upload does not keep the run from ending."""
    first_error = ""
    while True:
        record = inbox.records.get()
        if inbox.urgent_end and writer.parent_id:
            record = {"end": inbox.urgent_end}
        error = _write(record, inbox, writer)
        first_error = first_error or error
        if "end" in record or (error and "files" not in record):
            return first_error


def _write(record: dict[str, Any], inbox: Inbox, writer: Any) -> str:
    failing_since = None
    while True:
        try:
            writer.write(record)
            return ""
        except Exception as problem:
            writer.forget()
            failing_since = failing_since or time.monotonic()
            if inbox.urgent_end or (inbox.ending.is_set() and time.monotonic() - failing_since > PATIENCE):
                return describe(problem)[:150]
            time.sleep(1)


if __name__ == "__main__":
    main()
