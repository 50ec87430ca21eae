"""Writing records to an MLflow store, so that writing one twice changes nothing."""

import json
import math
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock
import mlflow
from mlflow.entities import Metric, Param, RunTag

from raysgl import __version__
from raysgl.storage.run import INDEX, RunFolder
from raysgl.tracking.stores import SQLITE, embedded_path

ID_TAG, KEY_TAG = "raysgl.id", "raysgl.key"
Key = tuple[str, ...]


def connect(uri: str, experiment: str) -> tuple[Any, str]:
    """A client, and the experiment's id. Both the store and the experiment are made if need be."""
    path, artifacts = embedded_path(uri), None
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        artifacts = (path.parent / "mlartifacts").as_uri()  # else they would follow the working directory
        # Two processes that create one store both crash, and a kill leaves it half made: build it aside, under a lock.
        with filelock.FileLock(f"{path}.lock"):
            if not path.exists() or not path.stat().st_size:
                with tempfile.TemporaryDirectory(prefix=f"{path.name}.", dir=path.parent) as folder:
                    mlflow.MlflowClient(f"{SQLITE}{folder}/new.db").search_experiments()
                    os.replace(f"{folder}/new.db", path)
    client = mlflow.MlflowClient(uri)
    found = client.get_experiment_by_name(experiment)
    if found and found.lifecycle_stage == "deleted":
        raise ValueError(f"the experiment {experiment} was deleted; restore it, or give --experiment")
    kind = {"mlflow.experimentKind": "custom_model_development"}  # the experiment holds runs, not traces
    return client, found.experiment_id if found else client.create_experiment(experiment, artifacts, kind)


class Writer:
    def __init__(self, uri: str, experiment: str, run_id: str) -> None:
        self._uri, self._experiment_name, self._id = uri, experiment, run_id
        self._client: Any = None
        self._runs: dict[Key, Any] = {}
        self._open: set[Key] = set()
        self.parent_id: str | None = None

    def forget(self) -> None:
        """After an error, a write may or may not have arrived: look again."""
        self._client = None

    def write(self, record: Mapping[str, Any]) -> None:
        if self._client is None:
            self._look()
        if "end" in record:
            for key in sorted(self._open, reverse=True):
                self._client.set_terminated(self._runs[key].info.run_id, record["end"])
        elif "files" in record:
            self._attach(RunFolder(record["run"]), record["files"], record["model"])
        else:
            self._log(tuple(record["key"]), record)

    def _look(self) -> None:
        client, self._experiment = connect(self._uri, self._experiment_name)
        runs: list[Any] = []
        token = None
        while token or token is None:
            page = client.search_runs([self._experiment], f"tags.`{ID_TAG}` = '{self._id}'", page_token=token)
            runs, token = [*runs, *page], page.token or ""
        self._client, self._runs = client, {tuple(json.loads(run.data.tags[KEY_TAG])): run for run in runs}

    def _run(self, key: Key, name: str | None = None) -> Any:
        if key not in self._runs:
            tags = {ID_TAG: self._id, KEY_TAG: json.dumps(key), "mlflow.source.name": "raysgl"}
            tags |= {"level": ("run", "method", "category")[len(key)]}
            if key:
                tags["mlflow.parentRunId"] = self._run(key[:-1]).info.run_id
            self._runs[key] = self._client.create_run(
                self._experiment, tags=tags, run_name=(name or "/".join(key))[:250] or None
            )
        status = self._runs[key].info.status
        if len(key) < 2 and key not in self._open and status != "FINISHED":  # a refused command spoils no finished run
            self._open.add(key)
            if status != "RUNNING":
                self._client.update_run(self._runs[key].info.run_id, status="RUNNING")
        self.parent_id = self._runs[()].info.run_id
        return self._runs[key]

    def _log(self, key: Key, record: Mapping[str, Any]) -> None:
        run, now, step = self._run(key, record["name"]), int(time.time() * 1000), record["step"]
        if key:
            self._run(key[:1])
        run_id, stored = run.info.run_id, run.data

        def is_new(name: str, value: float) -> bool:
            if key or name not in stored.metrics:
                return stored.metrics.get(name) != value
            history = sorted(self._client.get_metric_history(run_id, name), key=lambda point: point.timestamp)
            return {point.step: point.value for point in history}.get(step) != value

        metrics = [
            Metric(n, value, now, step)
            for n, value in record["metrics"].items()
            if math.isfinite(value) and is_new(n, value)
        ]
        params = [Param(n, str(value)[:6000]) for n, value in record["params"].items() if n not in stored.params]
        tags = [RunTag(n, str(value)[:5000]) for n, value in record["tags"].items() if stored.tags.get(n) != str(value)]
        if metrics or params or tags:
            self._client.log_batch(run_id, metrics, params, tags)
        if len(key) == 2 and run.info.status != "FINISHED":
            self._client.set_terminated(run_id)

    def _attach(self, run: RunFolder, files: list[str], model: bool) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            upload, source = Path(scratch, "upload"), Path(scratch, "run")
            _copy(run, files, upload)
            if model:
                index = run.read_json(INDEX)
                used = [
                    saved[index["method"]]["file"] for saved in index["categories"].values() if index["method"] in saved
                ]
                _copy(run, [INDEX, *(f"models/{file}" for file in used)], source)
                mlflow.pyfunc.save_model(
                    upload / "model",
                    python_model=str(Path(__file__).with_name("pyfunc.py")),
                    artifacts={"run": str(source)},
                    pip_requirements=[f"raysgl>={__version__}"],
                )
            self._client.log_artifacts(self._run(()).info.run_id, upload)


def _copy(run: RunFolder, names: list[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(run.read(name))
