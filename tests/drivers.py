"""Running a search that lasts long enough to be disturbed, and judging what it left."""

import contextlib
import json
import signal
import sqlite3
import subprocess
from pathlib import Path

import mlflow
import psutil

from tests.helpers import RAYSGL, flags, wait_for

METHODS = ("adae-sgl", "rocsvm")
SEARCH = flags(
    {"backbone": "pixels", "population": 10, "generations": 6, "rounds": 5, "epochs": 40, "methods": ",".join(METHODS)}
)
STAGES = ("embed", "search", "evaluate")


def done_in(stage, out="run"):
    """How much of a stage is journalled."""
    if stage != "embed":
        kinds = ("generation", "ensembles") if stage == "search" else ("trial",)
        return sum(len(list(Path(out).glob(f"journal/{kind}-*"))) for kind in kinds)
    for path in Path(f"{out}-cache").glob("features/*.sqlite"):
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path, timeout=0)) as cache:
            return cache.execute("SELECT count(*) FROM batches").fetchone()[0]
    return 0


class Driver:
    def __init__(self, photos, *options, out="run"):
        self.out, self.log = Path(out), Path(f"{out}.log")
        command = [*RAYSGL, "search", photos, "--out", out, "--cache-dir", f"{out}-cache", *SEARCH, *map(str, options)]
        with open(self.log, "w") as log:
            self.process = psutil.Popen(
                command,
                stdout=subprocess.DEVNULL,
                stderr=log,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def reach(self, stage):
        wait_for(lambda: done_in(stage, self.out) or self.process.poll() is not None, 400)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def says(self, words):
        wait_for(lambda: words in self.log.read_text())

    def finish(self):
        assert self.process.wait(240) == 0, self.log.read_text()
        return json.loads((self.out / "summary.json").read_text())


def assert_same(out, undisturbed):
    for name in ("front.csv", "metrics.csv"):
        assert Path(out, name).read_text() == (undisturbed / name).read_text()


def runs_of(uri, out="run"):
    run_id = json.loads(Path(out, "raysgl-run.json").read_text())["id"]
    client = mlflow.MlflowClient(uri)
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client.search_runs(experiments, f"tags.`raysgl.id` = '{run_id}'")


def assert_logged_once(uri, out="run"):
    runs = runs_of(uri, out)
    names = [out, *METHODS, *(f"{method}/{category}" for method in METHODS for category in "abcdef")]
    assert sorted(run.info.run_name for run in runs) == sorted(names)
    assert {run.info.status for run in runs} == {"FINISHED"}
    parent = json.loads(Path(out, "summary.json").read_text())["mlflow_run_id"]
    assert [point.step for point in mlflow.MlflowClient(uri).get_metric_history(parent, "hypervolume")] == list(
        range(6)
    )


def alive(processes):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def actors(process):
    found = []
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if child.cmdline()[:1] and child.cmdline()[0].startswith("ray::Worker"):
                found.append(child)
    return found
