"""`export`: the cleaned dataset as a new folder."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from raysgl.actions.export import export_images
from raysgl.data.backbones import decoding_of
from raysgl.decisions.decide import Action, decide
from raysgl.errors import RaysglError
from raysgl.progress import Progress
from raysgl.storage.files import is_url
from raysgl.workflows.cleaned import disk_of, open_cleaned, warn_of_emptied
from raysgl.workflows.results import ExportResult

# Hugging Face's `imagefolder` takes these words, in any name, for splits.
_SPLIT_WORD = re.compile(
    r"(?:^|[-._ /0-9])(?:train|training|validation|valid|dev|val|test|testing|eval|evaluation)[-._ /0-9]"
)


def export(
    run: str,
    to: str,
    *,
    refile: bool,
    duplicates: bool,
    kinds: Any,
    decisions: str | None,
    copy: bool,
    data: str | None,
    quiet: bool,
) -> ExportResult:
    progress = Progress(quiet=quiet)
    with open_cleaned(run, progress, writing=False) as cleaned:
        locate, root = cleaned.files(data)
        target = _checked_target(to, root if cleaned.summary["data"]["is_folder"] else None)
        policy = cleaned.policy(refile=refile, duplicates=duplicates, kinds=kinds)
        has_hashes = cleaned.summary["backbone"] is not None  # else `content` is the hash of a vector
        disk = disk_of(cleaned.evidence, locate, root, verify=has_hashes)
        outcome = decide(cleaned.evidence, cleaned.decided(decisions).by_image, policy, disk)
        warn_of_emptied(outcome, progress)
        images = outcome.images[(outcome.images["action"] != Action.REMOVE.value) & outcome.images["readable"]]
        decoding = decoding_of(cleaned.summary["backbone"])
        exported = export_images(
            images if has_hashes else images.assign(content=""), locate, target, decoding, progress, copy=copy
        )

    skipped = pd.DataFrame(exported.skipped, columns=["path", "reason"])
    for path, problem in exported.skipped[:10]:
        progress.warn(f"Not exported: {path}: {problem}")
    if (images["split"] == "").all() and exported.table["file_name"].str.contains(_SPLIT_WORD).any():
        progress.warn(f"Hugging Face would take some names for splits. Load it with data_files='{to}/**'.")
    summary = {
        "command": "export",
        "images": len(exported.table),
        "removed": int((~outcome.images["reference"]).sum()) - len(images),
        "refiled": len(outcome.with_action(Action.REFILE)),
        "skipped": len(skipped),
    }
    return ExportResult(out=str(target), summary=summary, skipped=skipped, metadata=exported.table)


def _checked_target(to: str, data: str | None) -> Path:
    if is_url(to):
        raise RaysglError("--to must be a folder on disk. Export there, and then upload it.")
    target = Path(to).resolve()
    if os.path.lexists(target) and not (target.is_dir() and not os.listdir(target)):
        raise RaysglError(f"{to} exists, and export never overwrites. Give --to a new or empty folder.")
    if data and not is_url(data) and target.is_relative_to(Path(data).resolve()):
        raise RaysglError(f"{to} is inside DATA, where it would pass for a category. Give --to a folder beside it.")
    return target
