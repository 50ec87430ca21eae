"""The options and the backbone that an existing RUN was made with."""

import os
from collections.abc import Mapping
from typing import Any

from raysgl.data.backbone import Backbone
from raysgl.data.storage.files import absolute
from raysgl.options import Options, RunOptions, field_name
from raysgl.runs.files import MARKER
from raysgl.runs.folder import RunFolder
from raysgl.urls import HIDDEN, shown_url

# These are about one command or one machine, not about the run.
NOT_INHERITED = {"preset", "from_run", "decisions", "overwrite", "quiet", "verbose"}
NOT_INHERITED |= {"workers", "gpus", "gpus_per_worker", "address", "wait"}
NOT_FOR_A_BATCH = {
    "categories",
    "run_name",
    "contamination",
    "images",
    "category_depth",
    "path_column",
    "category_column",
    "roles",
}
PLACES = ("against", "negatives", "images")


def options_to_inherit(kind: type[RunOptions], given: Mapping[str, Any], out: str | None) -> dict[str, Any]:
    """From the run in `out`, unless that is started again, and from the run that a batch is judged against."""
    inherited = {}
    if against := given.get("against"):
        of_reference = stored_options(RunFolder(os.path.expanduser(against)), kind)
        inherited = {key: value for key, value in of_reference.items() if key not in NOT_FOR_A_BATCH}
    if out and not RunOptions.parse({"overwrite": given.get("overwrite", False)}).overwrite:
        inherited = kind.merged(inherited, stored_options(RunFolder(out), kind))
    return inherited


def stored_options(run: RunFolder, kind: type[Options]) -> dict[str, Any]:
    """Without those that hid a secret, or that no longer hold on this machine."""
    if not run.exists(MARKER) or run.marker.started_with.get("command") != kind.command:
        return {}
    values = {field_name(key): value for key, value in run.marker.options.items() if value is not None}
    values = {key: value for key, value in values.items() if key in kind.model_fields and key not in NOT_INHERITED}
    unusable = [key for key in ("tracking_uri", "negatives", "images") if HIDDEN in values.get(key, "")]
    if os.environ.get("MLFLOW_TRACKING_URI"):
        unusable.append("tracking_uri")
    if not os.path.isdir(values.get("cache_dir", "")):
        unusable.append("cache_dir")
    if "images" in values and run.marker.origin:
        values["images"] = run.marker.origin.relocation(run.location)(values["images"])
    return {key: value for key, value in values.items() if key not in unusable}


def options_to_store(options: RunOptions, backbone: Backbone | None) -> dict[str, Any]:
    places = {key: shown_url(absolute(place)) for key in PLACES if (place := getattr(options, key, None))}
    if (region := getattr(options, "region", None)) and os.path.exists(region):
        places["region"] = absolute(region)
    cache_dir = options.cache_dir and os.path.abspath(options.cache_dir)
    return options.record() | places | {"backbone": backbone and backbone.name, "cache_dir": cache_dir}


def recorded_backbone(out: str, options: RunOptions) -> Backbone | None:
    """The one that the run's stored work was embedded with, unless that work is to be replaced."""
    run = RunFolder(out)
    if options.overwrite or not run.exists(MARKER) or not run.has_work():
        return None
    return Backbone.from_json(run.marker.backbone)
