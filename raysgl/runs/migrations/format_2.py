"""From format 2, which knew an image by its row, hashed `val` as `test`, and showed more of a URL."""

from dataclasses import replace
from typing import Any

import pandas as pd

from raysgl.data.dataset import Dataset, shown_paths
from raysgl.data.items import ids_at, item_ids
from raysgl.data.splits import TEST, VAL
from raysgl.runs.archive import read_archive, write_archive
from raysgl.runs.files import EVIDENCE, INDEX, MARKER, SKIPPED, SUMMARY, Folder
from raysgl.runs.marker import Marker, models_basis
from raysgl.urls import shown_url

OLD_HASH = "format 2:"  # starts a hash of DATA that `recognise_data` has yet to replace
HASHES = {"data_listing": Dataset.listing_fingerprint, "data_content": Dataset.fingerprint}


def upgrade(run: Folder) -> None:
    if marker := run.read_if_format(MARKER, 2):
        facts = marker["started_with"]
        facts |= {key: OLD_HASH + facts[key] for key in HASHES if key in facts}
        marker["outputs"].append(SKIPPED)
        if facts.get("command") in ("search", "evaluate"):
            facts["task"] = marker["options"]["task"] = "categories"
        run.write_json(MARKER, _upgraded(marker))
    if marker and run.exists(EVIDENCE):
        _upgrade_evidence(run)
    if marker and (summary := run.read_if_format(SUMMARY, 2)):
        _upgrade_summary(run, summary)
    if index := run.read_if_format(INDEX, 2):
        # A cleaning's models were trained by the run itself. They serve until it, or a decision, changes.
        run.write_json(INDEX, _upgraded(index) | {"task": "categories", "basis": models_basis(run), "learned_from": {}})


def recognise_data(marker: Marker, dataset: Dataset) -> None:
    """Today's hashes can only be had from DATA itself, so this step waits until a command has listed it."""
    for key, hash_of in HASHES.items():
        if (stored := marker.started_with.get(key, "")).startswith(OLD_HASH):
            table = dataset.table.assign(split=dataset.table["split"].replace(VAL, TEST))
            if stored == OLD_HASH + hash_of(replace(dataset, table=table)):
                marker.started_with[key] = hash_of(dataset)


def _upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """The first decoder was not named in a backbone's record."""
    backbone = record.get("backbone")
    return record | {"format": 3, "backbone": backbone and {"decoder": 1} | backbone}


def _upgrade_summary(run: Folder, summary: dict[str, Any]) -> None:
    summary["data"] = {"form": "", "filing": "folders"} | summary["data"]
    if summary["command"] == "clean":
        del summary["knee"], summary["candidates_trained"]
        summary.setdefault("skipped", 0)
        summary["config"].setdefault("against", None)
        if summary["config"]["threshold"] is None:
            summary["config"]["threshold"] = 0.5
    else:
        summary.setdefault("point", None)
        summary["config"]["task"] = "categories"
    run.write_json(SUMMARY, _upgraded(summary))


def _upgrade_evidence(run: Folder) -> None:
    about, tables = read_archive(run, EVIDENCE, 1)
    items, findings = tables["images"], tables["findings"].rename(columns={"image": "item"})
    items = items.assign(path=_as_listed_today(items["path"], run), frames=items.get("frames", 1))
    ids = item_ids(items)
    findings = findings.assign(item=ids_at(ids, findings["item"]), other=ids_at(ids, findings["other"]))
    write_archive(run, EVIDENCE, about | {"format": 2}, items=items.assign(id=ids), findings=findings)


def _as_listed_today(paths: pd.Series, run: Folder) -> pd.Series:
    """URLs that now look alike are numbered in DATA's order. Where a skipped row took a number, that is not known."""
    if not (shown := shown_paths(paths.tolist())):
        return paths
    skipped = set(map(shown_url, run.read_table(SKIPPED)["path"])) if run.exists(SKIPPED) else set()
    return paths.map(lambda path: path if shown_url(path) in skipped else shown.get(path, path))
