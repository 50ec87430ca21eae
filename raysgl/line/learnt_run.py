"""The run that `learn` writes. It also holds the models that it started from, so that a mark can be taken back."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from raysgl import __version__
from raysgl.compute.progress import Progress
from raysgl.detectors.registry import ENSEMBLE
from raysgl.detectors.relearning import Relearnt
from raysgl.detectors.saving import to_bytes
from raysgl.errors import RaysglError
from raysgl.line.marks import MARKS
from raysgl.line.options import LearnOptions
from raysgl.line.record import Record
from raysgl.line.served import open_products
from raysgl.options import ModelOptions
from raysgl.runs.files import FORMAT, MARKER, SUMMARY
from raysgl.runs.folder import RunFolder
from raysgl.runs.origin import same_place
from raysgl.runs.outputs import check_output
from raysgl.runs.session import tracking_uri
from raysgl.runs.tracking.tracker import Tracker
from raysgl.scoring.products import ProductModels
from raysgl.scoring.store import ModelEntry, read_index, write_index, write_model_file
from raysgl.urls import HIDDEN

STARTING_POINT = "models/before-marks.json"  # an index
INHERITED = ("config", "data", "backbone", "knee", "point", "false_alarms")


@dataclass(frozen=True)
class ProductLearnt:
    relearnt: Relearnt
    entry: ModelEntry  # with the files of the starting point
    marks: pd.DataFrame
    contradictions: dict[int, str]


def open_starting_point(location: str, record: Record, options: ModelOptions) -> ProductModels:
    """All of a line's marks are learnt at once, so a run that has learnt some of them starts where that started."""
    models = open_products(location, options)
    if models.run.summary().get("line", {}).get("id") != record.setting("id"):
        return models
    return ProductModels(models.run, read_index(models.run, STARTING_POINT), options)


def check_new_run(out: str, served: str, *, overwrite: bool) -> None:
    check_output(out, folder=True)
    run = RunFolder(out)
    if same_place(run.location, served):
        raise RaysglError(f"{run} is being served, and never changes. Give --out a new folder.")
    if run.exists(MARKER) and run.marker.started_with.get("command") != LearnOptions.command:
        raise RaysglError(f"{run} is a run that `learn` did not make. Give --out a new folder.")
    if run.exists(SUMMARY) and not overwrite:
        raise RaysglError(f"{run} is a finished run, which a line may go back to. Give another --out, or --overwrite.")


def write_run(
    out: str, models: ProductModels, served: RunFolder, learnt: Mapping[str, ProductLearnt], record: Record
) -> RunFolder:
    run, earlier = RunFolder(out), served.summary()
    with run.locked():
        run.begin({"command": LearnOptions.command}, overwrite=run.exists(MARKER))
        run.marker.backbone, run.marker.options = served.marker.backbone, served.marker.options
        run.save_marker()
        for entry in models.entries.values():
            for file in (entry.file, entry.memory):
                run.write(f"models/{file}", models.run.read(f"models/{file}"))
        starting_point = replace(models.index, entries=_as_saved(models.entries), method=ENSEMBLE)
        entries = models.entries | {product: _written(run, product, one) for product, one in learnt.items()}
        name = f"{posixpath.basename(run.location)}-{run.marker.id[:8]}"
        summary = {"format": FORMAT, "command": LearnOptions.command, "id": run.marker.id, "method": ENSEMBLE}
        summary |= {key: earlier[key] for key in INHERITED if key in earlier}
        summary |= {"versions": {"raysgl": __version__}, "line": {"id": record.setting("id"), "folder": record.folder}}
        summary["registered_model"] = earlier.get("registered_model") or posixpath.basename(served.location)
        with run.change():
            write_index(run, starting_point, STARTING_POINT)
            write_index(run, replace(starting_point, entries=_as_saved(entries), name=name))
            run.write_table(MARKS, pd.concat([one.marks for one in learnt.values()]))
            run.write_json(SUMMARY, summary)
    return run


def _as_saved(entries: Mapping[str, ModelEntry]) -> dict[str, dict[str, ModelEntry]]:
    return {product: {ENSEMBLE: entry} for product, entry in entries.items()}


def _written(run: RunFolder, product: str, learnt: ProductLearnt) -> ModelEntry:
    key = f"{run.marker.id} {product}"
    file = write_model_file(run, key, ENSEMBLE, to_bytes(learnt.relearnt.detector))
    return replace(
        learnt.entry, file=file, memory=write_model_file(run, key, "memory", to_bytes(learnt.relearnt.memory))
    )


def register(run: RunFolder, options: LearnOptions, figures: Mapping[str, Any], progress: Progress) -> None:
    """As the next version of a model that is named after the search, in the search's store unless another is given."""
    stored = {key: run.marker.options.get(key) for key in ("tracking", "tracking_uri", "experiment")}
    usable = {key: value for key, value in stored.items() if value is not None and HIDDEN not in str(value)}
    if options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"):
        usable = {key: value for key, value in usable.items() if key == "experiment"}
    options = options.model_copy(update={key: usable[key] for key in usable.keys() - options.model_fields_set})
    try:
        with Tracker(tracking_uri(options), options.experiment, run.marker.id, progress) as tracker:
            name = options.run_name or posixpath.basename(run.location)
            metrics = {key: value for key, value in figures.items() if isinstance(value, int | float)}
            tracker.log(name=name, params={"search": name, "command": options.command}, metrics=metrics)
            tracker.attach(run.location, [MARKS, SUMMARY], metrics)
            tracker.register(run.summary()["registered_model"])
            tracker.finish()
    except (RaysglError, OSError) as error:
        progress.warn(f"The run is written, but not logged to MLflow. {error}")
