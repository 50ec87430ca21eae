"""From format 1, which stored no options and no origin, and kept a cleaning's findings and decisions in scores.csv."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raysgl.data.reading import Reading
from raysgl.data.sources import open_data
from raysgl.data.splits import TEST, VAL, plain_split
from raysgl.data.storage.user_csv import read_user_rows
from raysgl.errors import RaysglError
from raysgl.features import backbones
from raysgl.runs.archive import write_archive
from raysgl.runs.files import DECISIONS, EVIDENCE, INDEX, MARKER, QUARANTINE, SUMMARY, Folder
from raysgl.runs.origin import Origin, same_place
from raysgl.sampling import digest
from raysgl.urls import is_url

Json = dict[str, Any]

OUTPUTS = (  # all that it could write
    *("summary.json", "report.html", "kept.npz", "models/index.json", "thumbnails/<key>.jpg"),
    *(f"{name}.csv" for name in ("front", "candidates", "metrics", "scores", "skipped", "kept")),
    *(f"journal/{kind}-<key>.json" for kind in ("generation", "trial", "judged", "model")),
    *(f"models/<key>-{method}.safetensors" for method in ("<key>-plus", "<key>-sgl", "rocsvm")),
    *(f"plots/{name}.png" for name in ("front", "roc", "methods", "rounds", "train-outliers", "boundaries")),
    *(f"plots/{measure}-by-category.png" for measure in ("auc", "f1")),
    *(f"tables/{name}.csv" for name in ("trials", "means", "paired", "rounds", "sparsity", "train-outliers")),
    "tables/categories.csv",
)
CURVES = {"saved": (3.96, 1.81, -0.24, -2.04), "saved alone": (0.0, 9.15, -7.42, 2.73)}  # its models only named theirs
CHOICES = {"kept by you": "keep", "rejected by you": "reject"}


def upgrade(run: Folder) -> None:
    if index := run.read_if_format(INDEX, 1):
        _upgrade_index(run, index)
    if not run.exists(MARKER):
        return
    marker, summary = run.read_json(MARKER), run.read_if_format(SUMMARY, 1)
    if marker["format"] == 1:
        marker |= {"format": 2, "options": {}, "outputs": list(OUTPUTS), "origin": None}
    if not marker["options"]:
        marker |= _settings_of(summary) if summary else _settings_of_unfinished(marker["started_with"])
    if summary and summary["data"]["location"] and not marker["origin"]:
        marker |= _origin_of(run, summary["data"])
    if summary and summary["command"] == "clean" and not run.exists(EVIDENCE):
        scores = run.read_table("scores.csv")
        _write_evidence(run, scores.assign(split=_splits(scores, marker["origin"], run)), summary)
        _write_decisions(run, scores)
        marker["outputs"].append(EVIDENCE)
    if record := run.read_if_format(QUARANTINE, 1):
        _upgrade_quarantine(run, record, marker)
    if summary:
        run.write_json(SUMMARY, summary | {"format": 2})
    run.write_json(MARKER, marker)


def upgrade_journal(run: Folder) -> None:
    """Only a command that writes reads the journal."""
    for name in run.names():
        if name.startswith("journal/trial-") and "kind" in ((record := run.read_json(name))["model"] or {}).get(
            "scale", {}
        ):
            run.write_json(name, record | {"model": _with_curve(record["model"])}, indent=None)


def _with_curve(model: Json) -> Json:
    scale = dict(model["scale"])
    curve = CURVES[scale.pop("kind")]
    return model | {"scale": scale | {"curve": curve, "prior": 0.1}}


def _upgrade_index(run: Folder, index: Json) -> None:
    models = {
        category: {method: _with_curve(model) for method, model in saved.items()}
        for category, saved in index["categories"].items()
    }
    names = run.read_table("tables/categories.csv")["category"] if run.exists("tables/categories.csv") else []
    unjudged = {name: "not judged: the run has no model of its category" for name in names if name not in models}
    run.write_json(INDEX, index | {"format": 2, "categories": models, "unjudged": unjudged})


def _settings_of(summary: Json) -> Json:
    name = summary["backbone"] and summary["backbone"]["name"]
    return {"options": summary["config"] | {"backbone": name}, "backbone": summary["backbone"]}


def _settings_of_unfinished(facts: Json) -> Json:
    if not facts.get("revision"):
        return {"options": facts | {"backbone": None}}
    with suppress(RaysglError):
        backbone = backbones.resolve(facts["backbone"], fast=facts["fast"], revision=facts["revision"])
        return {"options": dict(facts), "backbone": backbone.record() | {"decoder": 1}}
    return {"options": dict(facts)}


def _origin_of(run: Folder, data: Json) -> Json:
    """RUN's own place was not stored. If the project has moved, DATA is found near RUN under its old name."""
    root = data["location"]
    source = root if data["is_folder"] else f"{root}/{data['name']}"
    paths = run.read_table("scores.csv")["path"].tolist() if run.exists("scores.csv") else []
    origin = Origin.of(source, root, run.location, paths)
    projects = [] if is_url(root) or is_url(run.location) else Path(run.location).parents
    for project in projects:
        for old_project in Path(root).parents:
            nearby = project / Path(root).relative_to(old_project)
            if not any((nearby / path).exists() for path in origin.sample_paths):
                continue
            if same_place(nearby, root):
                return {"origin": origin.to_json()}
            old_run = old_project / Path(run.location).relative_to(project)
            return {"origin": origin.to_json() | {"anchor": str(old_run)}, "is_origin_guessed": True}
    return {"origin": origin.to_json()}


def _splits(scores: pd.DataFrame, origin: Json | None, run: Folder) -> pd.Series:
    """It read `val` as `test`. A folder's name tells them apart, or else DATA's table."""
    is_test = scores["split"] == TEST
    is_val = scores["path"].map(lambda path: VAL in map(plain_split, path.split("/")[:-1]))
    source = Origin.from_json(origin).seen_from(run.location).source if origin else ""
    if is_test.any() and os.path.isfile(source):
        with suppress(RaysglError):
            listed = open_data(source, Reading()).table
            is_val = scores["path"].isin(listed["path"][listed["split"] == VAL])
    return scores["split"].mask(is_test & is_val, VAL)


def _write_evidence(run: Folder, scores: pd.DataFrame, summary: Json) -> None:
    shares = run.read_table("tables/categories.csv").set_index("category")["estimated_share"].dropna().to_dict()
    is_copy = scores["duplicate_of"] != ""
    images = scores[["path", "category", "split", "content", "score"]].assign(
        size=0,
        pixels=(~is_copy).astype(int),  # all that is known: the original was the largest
        best="",
        unjudged=scores["reason"].where(scores["reason"].str.startswith("not judged"), ""),
        readable=True,
        new=False,
        reference=False,
    )
    suggestions = _suggestions(run, scores, sorted(shares))
    kinds = np.where(suggestions == "", "off-topic", "misfiled")
    judged = pd.DataFrame({"kind": kinds, "score": scores["probability"], "related": suggestions, "other": -1})
    rows = pd.Series(scores.index, scores["path"]).groupby(level=0).first()
    originals = scores["duplicate_of"][is_copy].map(rows).astype(int)
    copies = pd.DataFrame({"kind": "copy", "score": 1.0, "related": "", "other": originals})
    findings = pd.concat([judged.dropna(), copies]).rename_axis("image").reset_index()
    findings = findings.assign(detail="", partial=False, unlearned=findings["score"])
    about = {"format": 1, "categories": sorted(scores["category"].unique()), "shares": shares, "notes": []}
    write_archive(run, EVIDENCE, about | {"failures": summary["failed"], "basis": ""}, images=images, findings=findings)


def _suggestions(run: Folder, scores: pd.DataFrame, judged: list[str]) -> pd.Series:
    """scores.csv has those of the flagged images. The journal has all, by each image's score."""
    suggestions, names = scores["suggested_category"].copy(), [*judged, ""]
    for category, rows in scores[scores["outlier"] == 0].groupby("category"):
        name = f"journal/judged-{digest(category)}.json"
        if run.exists(name) and max((record := run.read_json(name))["homes"]) < len(judged):
            by_score = {z: names[number] for z, number in zip(record["z"], record["homes"], strict=True)}
            suggestions[rows.index] = [by_score.get(z, "") for z in rows["score"]]
    return suggestions


def _write_decisions(run: Folder, scores: pd.DataFrame) -> None:
    """A decisions.csv that the user has put there wins."""
    decided = scores[scores["reason"].isin(CHOICES)]
    log = decided.assign(decision=decided["reason"].map(CHOICES), to="")[
        ["path", "category", "decision", "to", "content"]
    ]
    if len(log) and run.exists(DECISIONS):
        own = pd.DataFrame(
            [
                row.cells | row.others
                for row in read_user_rows(run.as_user_file(DECISIONS), {key: (key,) for key in log}, ["decision"])
            ]
        )
        own = own.reindex(columns=log.columns.union(own.columns, sort=False), fill_value="")
        is_overruled = log["path"].isin(own["path"]) | log["content"].isin(own["content"][own["path"] == ""])
        run.write_table(DECISIONS, pd.concat([log[~is_overruled], own]))
    elif len(log):
        run.write_table(DECISIONS, log)


def _upgrade_quarantine(run: Folder, record: Json, marker: Json) -> None:
    policy = {
        "threshold": 0.5,
        "contamination": None,
        "refile": any(move["refiled"] for move in record["moves"]),
        "kinds": ["copy"] if any(move["why"] == "a copy" for move in record["moves"]) else [],
    }
    run.write_json(QUARANTINE, record | {"format": 2, "id": marker["id"], "origin": marker["origin"], "policy": policy})
