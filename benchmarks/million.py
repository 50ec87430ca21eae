"""`clean` on 100,000 and on a million small pictures in shards: seconds by stage, and the driver's memory.

Arguments give other sizes, in multiples of 10,000. It reads memory from /proc, so it needs Linux.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.common import show
from benchmarks.shards import write_shards


def own_memory(pid: int) -> float:
    """In GB, without the mapped files that the system may drop at any time."""
    found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else 0


def measure(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        data, run = write_shards(Path(scratch, "shards"), count), Path(scratch, "run")
        command = ["raysgl", "clean", data, "--out", run, "--backbone", "pixels", "--cache-dir", scratch]
        command += ["--workers", "2", "--no-tracking", "--quiet"]
        driver, start = subprocess.Popen([sys.executable, "-m", *command]), time.perf_counter()
        peak = peak_embedding = 0.0
        while driver.poll() is None:
            peak = max(peak, own_memory(driver.pid))
            if not (run / "skipped.csv").exists():
                peak_embedding = peak
            time.sleep(0.2)
        summary = json.loads((run / "summary.json").read_text())
        return {
            **{f"{stage}, s": seconds for stage, seconds in summary["seconds"].items()},
            "all, s": time.perf_counter() - start,
            "the driver until embedded, GB": peak_embedding,
            "the driver, GB": peak,
            "copies": summary["copies"],
            "flagged": summary["flagged"],
        }


if __name__ == "__main__":
    table = pd.DataFrame({count: measure(count) for count in map(int, sys.argv[1:] or [100_000, 1_000_000])})
    show("clean with pixels", table.assign(growth=table.iloc[:, -1] / table.iloc[:, 0]), 2)
