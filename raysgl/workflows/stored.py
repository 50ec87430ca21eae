"""What an existing RUN says about how it was made: where its DATA is, and its options."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from raysgl.data.backbones import DEFAULT, Backbone, resolve
from raysgl.data.cache import model_downloads
from raysgl.data.decoding import Decoding
from raysgl.errors import RaysglError
from raysgl.options import Options, options_of, public_name
from raysgl.storage.files import absolute, is_url
from raysgl.storage.origin import Origin, same_place
from raysgl.storage.run import MARKER, QUARANTINE, SUMMARY, RunFolder
from raysgl.urls import HIDDEN, shown_url

# These are about one command or one machine, not about the run.
NOT_INHERITED = {"preset", "from_run", "decisions", "overwrite", "quiet", "verbose"}
NOT_INHERITED |= {"workers", "gpus", "gpus_per_worker", "address", "wait"}


def inherited_options(out: str, command: str) -> dict[str, Any]:
    """The stored values, for the options that a command on this RUN does not give."""
    run = RunFolder(out)
    if not run.exists(MARKER) or run.marker.started_with.get("command") != command:
        return {}
    stored = run.marker.options or _options_of_format_1(run)
    values = {
        key: stored.get(public_name(key)) for key in options_of(command, internal=True) if key not in NOT_INHERITED
    }
    if HIDDEN in (values.get("tracking_uri") or "") or os.environ.get("MLFLOW_TRACKING_URI"):
        values["tracking_uri"] = None
    if HIDDEN in (values.get("negatives") or ""):
        values["negatives"] = None
    if (images := values.get("images")) and run.marker.origin:
        values["images"] = None if HIDDEN in images else run.marker.origin.relocation(run.location)(images)
    if not os.path.isdir(values.get("cache_dir") or ""):
        values["cache_dir"] = None
    return {key: value for key, value in values.items() if value is not None}


def options_to_store(options: Options, command: str, backbone: str | None) -> dict[str, Any]:
    cache_dir = options.cache_dir and os.path.abspath(options.cache_dir)
    others = {
        key: shown_url(absolute(place))
        for key in ("against", "negatives", "images")
        if (place := getattr(options, key))
    }
    return options.record(command) | others | {"backbone": backbone, "cache_dir": cache_dir}


def recorded_backbone(run: RunFolder, options: Options) -> Backbone | None:
    """The one that the run's stored work was embedded with."""
    if not run.exists(MARKER) or not run.has_work():
        return None
    if run.marker.backbone or run.exists(SUMMARY):
        return Backbone.from_json(run.marker.backbone or run.summary()["backbone"])
    if run.marker.options or not run.marker.started_with.get("revision"):
        return None
    # An unfinished run of format 1 has no record. It had the first decoder, and torch.
    resolved = resolve(options.backbone or DEFAULT, fast=options.fast, downloads=model_downloads(options.cache_dir))
    return resolved.with_decoding(Decoding(1))


def _options_of_format_1(run: RunFolder) -> dict[str, Any]:
    started_with = run.marker.started_with
    if not run.exists(SUMMARY):
        return started_with | {
            "backbone": None if started_with.get("backbone") == "none" else started_with.get("backbone")
        }
    summary = run.summary()
    return summary["config"] | {"backbone": (summary["backbone"] or {}).get("name")}


def origin_of(run: RunFolder, summary: Mapping[str, Any]) -> Origin | None:
    """As it was stored, with RUN's place of then as its anchor."""
    root = summary["data"]["location"]
    if root is None:
        return None
    if run.marker.origin:
        return run.marker.origin
    source = root if summary["data"]["is_folder"] else f"{root}/{summary['data']['name']}"
    paths = run.read_table("scores.csv")["path"].tolist() if run.exists("scores.csv") else []
    origin = Origin.of(source, root, run.location, paths)
    return origin if is_url(root) or is_url(run.location) else _anchored(origin, run)


def _anchored(origin: Origin, run: RunFolder) -> Origin:
    """Format 1 did not store RUN's own place. If the project has moved, DATA is found near RUN under its old name."""
    old = Path(origin.root)
    for project in Path(run.location).parents:
        for old_project in old.parents:
            nearby = project / old.relative_to(old_project)
            if not any((nearby / path).exists() for path in origin.witnesses):
                continue
            if same_place(nearby, old):
                return origin
            if old.exists():
                remedy = (
                    "Move one of them away for now"
                    if run.exists(QUARANTINE)
                    else "Run `raysgl clean` on the one you mean"
                )
                raise RaysglError(f"{run} may be about {shown_url(origin.root)}, or about {nearby}. {remedy}.")
            old_run = old_project / Path(run.location).relative_to(project)
            return Origin(origin.source, origin.root, str(old_run), origin.witnesses)
    return origin
