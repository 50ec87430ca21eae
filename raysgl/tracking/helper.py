"""The process that talks to MLflow. It reads records from stdin, retries each until it is stored, and answers once."""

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


def main() -> None:
    answer, sys.stdout = sys.stdout, sys.stderr  # MLflow prints links
    start = json.loads(sys.stdin.readline())
    records: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    ending, hurry = threading.Event(), []

    def stop(status: str) -> None:
        hurry.append(status)
        records.put({"end": status})

    def listen() -> None:
        for line in sys.stdin:
            record: Any = json.loads(line) if line.endswith("\n") else {"end": "KILLED", "now": True}
            if record.get("now"):
                stop(record["end"])
            records.put(record)
            if "end" in record:
                ending.set()
        stop("KILLED")  # the driver is gone

    signal.signal(signal.SIGTERM, lambda *_: stop("KILLED"))
    threading.Thread(target=listen, daemon=True).start()
    from raysgl.tracking.writer import Writer

    writer, error, failing_since = Writer(start["uri"], start["experiment"], start["id"]), "", None
    record = records.get()
    while True:
        # Once in a hurry, only the parent's first record and the status are still written.
        if hurry and writer.parent_id:
            record = {"end": hurry[0]}
        try:
            writer.write(record)
        except Exception as problem:
            failing_since = failing_since or time.monotonic()
            if hurry or (ending.is_set() and time.monotonic() - failing_since > PATIENCE):
                error = describe(problem)[:150]
                break
            writer.forget()
            time.sleep(1)
            continue
        if "end" in record:
            break
        record, failing_since = records.get(), None
    print(json.dumps({"run_id": writer.parent_id, "error": error}), file=answer, flush=True)
    os._exit(0)  # the listener may be blocked on stdin


if __name__ == "__main__":
    main()
