"""Writing records to an MLflow store, so that writing one twice changes nothing."""

import json
import math
import os
import re
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock
import mlflow
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput, Metric, Param, RunTag

from raysgl import __version__
from raysgl.runs.files import INDEX, SUMMARY
from raysgl.runs.folder import RunFolder
from raysgl.runs.tracking.stores import ARTIFACTS, SQLITE, embedded_path, follow_artifacts
from raysgl.sampling import digest

ID_TAG, KEY_TAG = "raysgl.id", "raysgl.key"
REPLACED = "replaced"
_POOL_CLASS = "MLFLOW_SQLALCHEMYSTORE_POOLCLASS"
Key = tuple[str, ...]


def connect(uri: str, experiment: str) -> tuple[Any, str]:
    """A client, and the experiment's id. Both the store and the experiment are made if need be."""
    path, artifacts = embedded_path(uri), None
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        artifacts = (path.parent / ARTIFACTS).as_uri()  # else they would follow the working directory
        # Two processes that create one store both crash, and a kill leaves it half made: build it aside, under a lock.
        with filelock.FileLock(f"{path}.lock"):
            if not path.exists() or not path.stat().st_size:
                _create_store(path)
            follow_artifacts(path)
    client = mlflow.MlflowClient(uri)
    found = client.get_experiment_by_name(experiment)
    if found and found.lifecycle_stage == "deleted":
        raise ValueError(f"the experiment {experiment} was deleted; restore it, or give --experiment")
    kind = {"mlflow.experimentKind": "custom_model_development"}  # the experiment holds runs, not traces
    return client, found.experiment_id if found else client.create_experiment(experiment, artifacts, kind)


def _create_store(path: Path) -> None:
    """Without a pool of connections, since Windows cannot rename a file that is open."""
    with tempfile.TemporaryDirectory(prefix=f"{path.name}.", dir=path.parent) as folder:
        os.environ[_POOL_CLASS] = "NullPool"
        try:
            mlflow.MlflowClient(f"{SQLITE}{Path(folder).as_posix()}/new.db").search_experiments()
        finally:
            del os.environ[_POOL_CLASS]
        os.replace(Path(folder, "new.db"), path)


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
            self._attach(RunFolder(record["run"]), record["files"], record["model_metrics"])
        elif "register" in record:
            self._register(record["register"])
        elif "replaces" in record:
            self._mark_replaced(record["replaces"])
        elif "categories" in record:
            self._delete([key for key in self._runs if len(key) == 2 and key[1] not in record["categories"]])
        elif "dataset" in record:
            self._log_dataset(**record["dataset"])
        else:
            self._log(tuple(record["key"]), record)

    def _look(self) -> None:
        client, self._experiment = connect(self._uri, self._experiment_name)
        runs = self._runs_of(client, self._id)
        self._client, self._runs = client, {tuple(json.loads(run.data.tags[KEY_TAG])): run for run in runs}
        for depth in (1, 2):  # a parent that was deleted in the UI is made anew, and so are its children
            self._delete([key for key in self._runs if len(key) == depth and self._is_orphan(key)])

    def _is_orphan(self, key: Key) -> bool:
        parent = self._runs.get(_parent_of(key))
        return parent is None or parent.info.run_id != self._runs[key].data.tags["mlflow.parentRunId"]

    def _delete(self, keys: list[Key]) -> None:
        for key in keys:
            self._client.delete_run(self._runs.pop(key).info.run_id)
            self._open.discard(key)

    def _runs_of(self, client: Any, run_id: str) -> list[Any]:
        runs: list[Any] = []
        token = None
        while token or token is None:
            page = client.search_runs([self._experiment], f"tags.`{ID_TAG}` = '{run_id}'", page_token=token)
            runs, token = [*runs, *page], page.token or ""
        return runs

    def _mark_replaced(self, run_ids: list[str]) -> None:
        """What --overwrite replaced keeps its figures, under a name and a level that say so."""
        for run in (run for run_id in run_ids for run in self._runs_of(self._client, run_id)):
            if (level := run.data.tags["level"]) == REPLACED:
                continue
            if level == "run":
                self._client.update_run(run.info.run_id, name=f"{run.info.run_name} (replaced)")
                for model in self._models_of(run.info.run_id):
                    self._client.set_logged_model_tags(model.model_id, {"level": REPLACED})
            self._client.set_tag(run.info.run_id, "level", REPLACED)

    def _log_dataset(self, name: str, digest: str, source: str) -> None:
        dataset = Dataset(name[:500], digest[:16], "local", json.dumps({"uri": source}))
        context = [InputTag("mlflow.data.context", "training")]
        self._client.log_inputs(self._run(()).info.run_id, [DatasetInput(dataset, context)])

    def _run(self, key: Key, name: str | None = None) -> Any:
        if key not in self._runs:
            tags = {ID_TAG: self._id, KEY_TAG: json.dumps(key), "mlflow.source.name": "raysgl"}
            tags |= {"level": ("run", "method", "category")[len(key)]}
            if key:
                tags["mlflow.parentRunId"] = self._run(_parent_of(key)).info.run_id
            self._runs[key] = self._client.create_run(
                self._experiment, tags=tags, run_name=(name or "/".join(filter(None, key)))[:250] or None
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
            self._run(_parent_of(key))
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
            stored.params.update({param.key: param.value for param in params})
            stored.tags.update({tag.key: tag.value for tag in tags})
        if len(key) == 2 and run.info.status != "FINISHED":
            self._client.set_terminated(run_id)

    def _attach(self, run: RunFolder, files: list[str], model_metrics: Mapping[str, float] | None) -> None:
        run_id = self._run(()).info.run_id
        with tempfile.TemporaryDirectory() as folder:
            _copy(run, files, Path(folder))
            summary = run.summary() | {"mlflow_run_id": run_id}
            Path(folder, SUMMARY).write_text(json.dumps(summary, indent=2))
            self._client.log_artifacts(run_id, folder)
        if model_metrics is not None:
            self._log_model(run, run_id, model_metrics)

    def _log_model(self, run: RunFolder, run_id: str, metrics: Mapping[str, float]) -> None:
        """A model that is logged already, from the same index, is left as it is."""
        index = run.read_json(INDEX)
        version = digest(index)
        earlier = self._models_of(run_id)
        if any(model.tags.get("raysgl.index") == version and model.status == "READY" for model in earlier):
            return
        search, method = self._run(()).info.run_name, index["method"]
        name = _model_name(f"{search}-{method}")
        tags = {"raysgl.index": version, "search": search}
        model = self._client.create_logged_model(self._experiment, name, run_id, tags, {"method": method})
        used = [saved[method]["file"] for saved in index["categories"].values() if method in saved]
        with tempfile.TemporaryDirectory() as scratch:
            upload, source = Path(scratch, "model"), Path(scratch, "run")
            _copy(run, [INDEX, *(f"models/{file}" for file in used)], source)
            _carry_weights(run, index, source)
            mlflow.pyfunc.save_model(
                upload,
                python_model=str(Path(__file__).with_name("pyfunc.py")),
                artifacts={"run": str(source)},
                pip_requirements=[f"raysgl>={__version__}"],
            )
            self._client.log_model_artifacts(model.model_id, str(upload))
            self._client.log_artifacts(run_id, upload, "model")  # where clients have always found it
        self._client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=len(earlier))])
        now = int(time.time() * 1000)
        self._client.log_batch(run_id, [Metric(key, value, now, 0, model.model_id) for key, value in metrics.items()])
        self._client.finalize_logged_model(model.model_id, "READY")
        for stale in earlier:
            self._client.delete_logged_model(stale.model_id)

    def _register(self, name: str) -> None:
        run_id, name = self._run(()).info.run_id, _model_name(name)
        mlflow.set_tracking_uri(self._uri)  # the registry looks the model up in this process's own store
        if self._client.search_model_versions(f"run_id = '{run_id}'"):
            return
        if not self._client.search_registered_models(f"name = '{name}'"):
            self._client.create_registered_model(name)
        for model in self._models_of(run_id):
            self._client.create_model_version(name, f"models:/{model.model_id}", run_id, model_id=model.model_id)

    def _models_of(self, run_id: str) -> list[Any]:
        return list(self._client.search_logged_models([self._experiment], f"source_run_id = '{run_id}'"))


def _carry_weights(run: RunFolder, index: Mapping[str, Any], model: Path) -> None:
    """A run on ready-made features embedded nothing, and this machine may not have their backbone."""
    from raysgl.data.backbone import Backbone
    from raysgl.features.backbones import from_record
    from raysgl.options import CacheOptions
    from raysgl.runs.weights import copy_weights

    downloads = CacheOptions(cache_dir=run.marker.options.get("cache_dir")).downloads
    records = {record["revision"]: record for record in [index["backbone"], *index["members"]] if record}
    for record in records.values() if run.marker.backbone else ():
        if backbone := Backbone.from_json(record):
            copy_weights(from_record(backbone, None, downloads), model)


def _model_name(name: str) -> str:
    return re.sub(r"""[/:.%"']""", "-", name)  # MLflow allows none of these


def _parent_of(key: Key) -> Key:
    return tuple(filter(None, key[:-1]))


def _copy(run: RunFolder, names: list[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(run.read(name))
