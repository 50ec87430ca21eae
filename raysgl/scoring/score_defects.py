"""`score`, for a run of the task `defects`: a verdict, the worst spot and a heat map for each picture."""

import heapq
import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from raysgl.compute.work import Shared, Task, result
from raysgl.data.dataset import Dataset
from raysgl.data.storage import files
from raysgl.errors import RaysglError
from raysgl.features.tokens import pictures_in_a_task
from raysgl.numerics import blocks
from raysgl.results import ScoreResult
from raysgl.runs.outputs import check_output, check_replaceable
from raysgl.scoring.defects import PLACES, DefectJudge, DefectVerdict, Verdict
from raysgl.scoring.gallery.page import MOST_SCORED, write_score_report
from raysgl.scoring.gallery.records import Heat
from raysgl.scoring.heatmaps import as_png
from raysgl.scoring.inspector import Inspector
from raysgl.scoring.products import ProductModels
from raysgl.scoring.reasons import UNREADABLE
from raysgl.scoring.tables import Scoring
from raysgl.urls import is_url


class _Judged(NamedTuple):
    verdict: DefectVerdict
    content: str
    map: bytes  # a PNG file, if maps are wanted


def inspect_files(
    judge: DefectJudge, locations: Sequence[str], filed: Sequence[str], with_maps: bool, *, device: str = "cpu"
) -> list[_Judged]:
    """A worker's task."""
    return [
        _Judged(verdict, content, as_png(verdict.heatmap()) if with_maps and verdict.inspected else b"")
        for verdict, content in Inspector(judge, device).inspect_files(locations, filed)
    ]


def score(scoring: Scoring, models: ProductModels) -> ScoreResult:
    dataset, options = scoring.dataset, scoring.options
    if dataset.features is not None:
        raise RaysglError(
            "A run for defects looks at parts of pictures, and this DATA has only features. Give the pictures."
        )
    _check_maps(options.maps, dataset)
    return finish(scoring, models, *_inspected(scoring, models))


def finish(scoring: Scoring, models: ProductModels, rows: list[dict[str, Any]], heats: dict[str, Heat]) -> ScoreResult:
    dataset, options = scoring.dataset, scoring.options
    judged = pd.DataFrame(rows).astype(PLACES)
    result = scoring.finish(judged, models.method)
    if options.report:
        seen = replace(dataset, backbone=models.index.backbone)
        write_score_report(result.scores, heats, seen, models, options)
    return result


def _inspected(scoring: Scoring, models: ProductModels) -> tuple[list[dict[str, Any]], dict[str, Heat]]:
    """A row for each picture, and by path the heat of the worst. Each map is written as it arrives."""
    dataset, options, judge = scoring.dataset, scoring.options, models.judge(scoring.options.threshold)
    table, shared = dataset.table.reset_index(drop=True), Shared(lambda: judge)
    seconds, torch = sum(member.seconds for member in judge.backbones), models.backbone.uses_torch
    tasks = []
    for part in blocks(table, min(pictures_in_a_task(seconds), -(-len(table) // 4))):
        filed = [_filed(path, category, models) for path, category in zip(part["path"], part["category"], strict=True)]
        arguments = (shared, dataset.locate_all(part["path"]), filed, bool(options.maps))
        tasks.append(Task(part, inspect_files, arguments, gpu=torch, torch=torch, seconds=seconds * len(part)))

    rows: dict[int, dict[str, Any]] = {}
    worst: list[tuple[float, float, str, Heat]] = []
    with scoring.progress.bar("Scoring", len(table), "images") as advance:
        for part, outcome in scoring.pool.map(tasks):
            for listed, (verdict, content, png) in zip(part.itertuples(), result(outcome, "Scoring"), strict=True):
                rows[listed.Index] = row_of(verdict, listed.path, listed.category, listed.split, content)
                if png:
                    write_map(str(options.maps), listed.path, png)
                if verdict.inspected:
                    worst.append((verdict.probability, verdict.score, listed.path, Heat.of(verdict)))
                else:
                    dataset.skipped.append((listed.path, verdict.reason.removeprefix(f"{UNREADABLE}: ")))
            worst = heapq.nlargest(MOST_SCORED, worst, key=lambda entry: entry[:3])
            advance(len(part))
    broken, dataset.broken = dataset.broken, []
    refused = [
        row_of(judge.unreadable(one.problem, one.category), one.path, one.category, one.split, one.content)
        for one in broken
    ]
    return [*(rows[number] for number in range(len(table))), *refused], {path: heat for _, _, path, heat in worst}


def write_map(folder: str, path: str, png: bytes) -> None:
    check_replaceable(location := f"{folder}/{map_name(path)}")
    with files.writing(location) as file:
        file.write(png)


def row_of(verdict: DefectVerdict, path: str, filed: str, split: str, content: str) -> dict[str, Any]:
    row = verdict.row(path, filed, split, content)
    is_unusable = verdict.verdict is Verdict.UNUSABLE
    return row | {"detail": verdict.reason if is_unusable else "It is worst at x = {x}, y = {y}.".format_map(row)}


def map_name(path: str) -> str:
    """Within the folder of maps, also for a URL or a path that leads elsewhere."""
    parts = path.partition("://")[2 if is_url(path) else 0].replace("\\", "/").split("/")
    safe = ["__" if part == ".." else part for part in parts if part not in ("", ".")]
    is_plain = not is_url(path) and ":" not in safe[0]
    return "/".join(safe if is_plain else (quote(part, safe=" ") for part in safe)) + ".png"


def _filed(path: str, category: str, models: ProductModels) -> str:
    return next((name for name in (category, *posixpath.dirname(path).split("/")) if name in models.entries), "")


def _check_maps(maps: str | None, dataset: Dataset) -> None:
    if maps is None:
        return
    check_output(maps, folder=True)
    place, root = _resolved(maps), _resolved(dataset.root or "")
    folders = {_resolved(folder) for folder in set(map(posixpath.dirname, dataset.locate_all(dataset.table["path"])))}
    targets = [f"{place}/{map_name(path)}" for path in dataset.table["path"].tolist()]
    if (dataset.is_folder and f"{place}/".startswith(f"{root}/")) or folders.intersection(
        map(posixpath.dirname, targets)
    ):
        raise RaysglError(
            f"{maps} is inside DATA, where its maps would pass for pictures. Give --maps a folder beside it."
        )
    for target in targets:
        check_replaceable(target)


def _resolved(location: str) -> str:
    return files.absolute(location) if is_url(location) else files.with_slashes(os.path.realpath(location))
