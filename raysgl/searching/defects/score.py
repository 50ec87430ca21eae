"""`score`, for a run of the task `defects`: a verdict, the worst spot and a heat map for each picture."""

import hashlib
import heapq
import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import quote

import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool, Shared, Task, result
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import BrokenImage, Dataset
from raysgl.data.pixels import images
from raysgl.data.storage import files
from raysgl.detectors.registry import CLASSES
from raysgl.detectors.saving import from_bytes
from raysgl.errors import RaysglError, describe
from raysgl.features import backbones
from raysgl.features.patches import embed_patches
from raysgl.gallery.page import MOST_SCORED, write_score_report
from raysgl.gallery.records import Heat
from raysgl.models.heatmaps import as_png, grey_levels
from raysgl.models.products import ProductModels, product_of, verdict
from raysgl.models.store import ModelEntry
from raysgl.models.thresholds import pictures_needed
from raysgl.options import ScoreOptions
from raysgl.results import SCORE_COLUMNS, ScoreResult
from raysgl.runs.outputs import check_output, write_scores
from raysgl.searching.defects.tokens import TASK_SECONDS, pictures_in_a_task, uses_torch
from raysgl.urls import is_url


@dataclass(frozen=True)
class Served:
    """A product's model, on its way to a worker."""

    entry: ModelEntry
    data: bytes
    cut: float


def inspect_files(
    backbone: Backbone,
    served: Mapping[str, Served],
    pictures: Sequence[tuple[str, str]],
    with_maps: bool,
    *,
    device: str = "cpu",
) -> list[dict[str, Any]]:
    """A worker's task. Each picture is its location and its product, if that is known."""
    entries, detectors, rows = {name: one.entry for name, one in served.items()}, {}, []
    for location, filed in pictures:
        try:
            data = images.read_file(location)
            image = images.decode(data, None, backbone.decoding).image
        except (images.UnreadableError, OSError, MemoryError) as error:
            rows.append({"problem": getattr(error, "strerror", None) or describe(error)})
            continue
        patches = embed_patches(backbone, image, device).patches()
        model = served[product := product_of(patches, filed, entries)]
        if product not in detectors:
            detectors[product] = from_bytes(model.data, model.entry.file, CLASSES)
        inspected = detectors[product].inspect(patches)
        row = verdict(inspected, image.size, model.entry, model.cut)
        row |= {"category": product, "content": hashlib.sha256(data).hexdigest(), "heat": Heat.of(inspected.heat)}
        rows.append(row | {"map": as_png(grey_levels(inspected, image.size, model.cut))} if with_maps else row)
    return rows


def score(
    models: ProductModels, dataset: Dataset, out: str | None, options: ScoreOptions, pool: Pool, progress: Progress
) -> ScoreResult:
    if dataset.features is not None:
        raise RaysglError(
            "A run for defects looks at parts of pictures, and this DATA has only features. Give the pictures."
        )
    _check_maps(options.maps, dataset)
    _warn_of_promise(models, options.false_alarms, progress)
    table = dataset.table.reset_index(drop=True)
    rows, heats = _inspected(models, dataset, options, pool, progress)
    judged = pd.DataFrame(rows).reindex(
        columns=["category", "score", "probability", "outlier", "reason", "x", "y", "content", "problem"]
    )
    is_broken = judged["problem"].notna()
    for row, problem in zip(table[is_broken].itertuples(), judged["problem"][is_broken], strict=True):
        dataset.skipped.append((row.path, problem))
        dataset.broken.append(BrokenImage(row.path, row.category, row.split, "", problem))

    scores = judged.assign(path=table["path"], split=table["split"], duplicate_of="")[~is_broken]
    is_flagged = scores["outlier"] == 1
    scores = scores.assign(
        suggested_category=scores["category"].where(scores["category"] != table["category"][~is_broken], ""),
        findings=is_flagged.map({True: "defect", False: ""}),
        action=is_flagged.map({True: "remove", False: "keep"}),
    )
    scores = scores.astype({"outlier": int, "x": "Int64", "y": "Int64"})[[*SCORE_COLUMNS, "x", "y"]]
    flagged = scores[is_flagged]
    findings = flagged[["path", "category", "split"]].assign(kind="defect", score=flagged["probability"], related="")
    findings["detail"] = [f"It is worst at x = {x}, y = {y}." for x, y in zip(flagged["x"], flagged["y"], strict=True)]
    categories = scores.groupby("category").agg(images=("path", "size"), flagged=("outlier", "sum")).reset_index()
    categories = categories.assign(
        share_flagged=categories["flagged"] / categories["images"], estimated_share=float("nan")
    )
    scored = write_scores(scores, categories, findings, dataset, models.method, out, progress)
    if options.report:
        seen = replace(dataset, backbone=models.index.backbone)
        write_score_report(options.report, scored.scores, heats, seen, options.threshold)
    return scored


def _inspected(
    models: ProductModels, dataset: Dataset, options: ScoreOptions, pool: Pool, progress: Progress
) -> tuple[list[dict[str, Any]], dict[str, Heat]]:
    """A row for each picture, and by path the heat of the worst. Each map is written as it arrives."""
    assert models.index.backbone is not None
    backbone = backbones.from_record(models.index.backbone, options.backbone, options.downloads)
    served, paths = Shared(partial(_served, models, options)), dataset.table["path"].tolist()
    filed = [_filed(path, category, models) for path, category in zip(paths, dataset.table["category"], strict=True)]
    pictures = list(zip(dataset.locate_all(dataset.table["path"]), filed, strict=True))
    size, torch = min(pictures_in_a_task(backbone), -(-len(paths) // 4)), uses_torch(backbone)
    seconds = TASK_SECONDS * size / pictures_in_a_task(backbone)
    tasks = [
        Task(
            start,
            inspect_files,
            (backbone, served, pictures[start : start + size], bool(options.maps)),
            gpu=torch,
            torch=torch,
            seconds=seconds,
        )
        for start in range(0, len(paths), size)
    ]
    rows: dict[int, dict[str, Any]] = {}
    worst: list[tuple[float, float, int, Heat]] = []
    with progress.bar("Scoring", len(paths), "images") as advance:
        for start, outcome in pool.map(tasks):
            for number, row in enumerate(result(outcome, "Scoring"), start):
                if png := row.pop("map", None):
                    with files.writing(f"{options.maps}/{map_name(paths[number])}") as file:
                        file.write(png)
                if heat := row.pop("heat", None):
                    worst.append((row["probability"], row["score"], number, heat))
                rows[number] = row
            worst = heapq.nlargest(MOST_SCORED, worst)
            advance(len(outcome))
    return [rows[number] for number in range(len(paths))], {paths[number]: heat for *_, number, heat in worst}


def map_name(path: str) -> str:
    """Within the folder of maps, also for a URL or a path that leads elsewhere."""
    parts = path.partition("://")[2 if is_url(path) else 0].replace("\\", "/").split("/")
    safe = ["__" if part == ".." else part for part in parts if part not in ("", ".")]
    is_plain = not is_url(path) and ":" not in safe[0]
    return "/".join(safe if is_plain else (quote(part, safe=" ") for part in safe)) + ".png"


def _served(models: ProductModels, options: ScoreOptions) -> dict[str, Served]:
    return {
        name: Served(entry, models.file_of(name), entry.calibration.z_at(options.threshold))
        for name, entry in models.entries.items()
    }


def _filed(path: str, category: str, models: ProductModels) -> str:
    return next((name for name in (category, *posixpath.dirname(path).split("/")) if name in models.entries), "")


def _check_maps(maps: str | None, dataset: Dataset) -> None:
    if maps is None:
        return
    check_output(maps, folder=True)
    place = files.absolute(maps) if is_url(maps) else files.with_slashes(os.path.realpath(maps))
    root = dataset.root if is_url(dataset.root or "") else files.with_slashes(os.path.realpath(dataset.root or ""))
    if dataset.is_folder and f"{place}/".startswith(f"{root}/"):
        raise RaysglError(
            f"{maps} is inside DATA, where its maps would pass for pictures. Give --maps a folder beside it."
        )


def _warn_of_promise(models: ProductModels, false_alarms: float | None, progress: Progress) -> None:
    fewest = min(len(entry.good_scores) for entry in models.entries.values())
    if false_alarms and fewest < (needed := pictures_needed(false_alarms)):
        progress.warn(
            f"Too few good pictures to promise {100 * false_alarms:g}% false alarms: {fewest}, and that takes {needed}."
        )
