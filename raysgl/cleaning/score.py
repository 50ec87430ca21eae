"""`score`: judge new images with a run's models."""

from dataclasses import replace

import pandas as pd

from raysgl.cleaning import outputs
from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.evidence import gather
from raysgl.cleaning.checks.unreadable import UNREADABLE
from raysgl.cleaning.decisions.decide import Action, Outcome, decide
from raysgl.cleaning.decisions.log import read_log
from raysgl.cleaning.decisions.matching import match
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.fitting import open_models
from raysgl.cleaning.options import CheckOptions, ScoreOptions
from raysgl.cleaning.results import ScoreResult
from raysgl.compute.pool import open_pool
from raysgl.compute.progress import Progress
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset
from raysgl.data.sources import Source
from raysgl.data.storage import csv_files, files
from raysgl.errors import RaysglError
from raysgl.features import backbones
from raysgl.features.embedding import embed_dataset
from raysgl.models.saved import Models
from raysgl.runs.folder import RunFolder
from raysgl.runs.inputs import list_data
from raysgl.runs.outputs import check_apart_from_data, check_output_file, report_skipped, write_skipped_beside
from raysgl.urls import shown_url


def score(run: str, source: Source, out: str | None, options: ScoreOptions) -> ScoreResult:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    if out is not None:
        check_output_file(out)
    with open_pool(options, progress, impatient=True) as pool:
        models = open_models(run, options.method, pool, progress)
        dataset = list_data(source, options, progress, need_categories=False).only(options.categories)
        if out is not None:
            check_apart_from_data(out, dataset)
        dataset = embed_dataset(dataset, _matching_backbone(models, dataset, options), options.cache, pool, progress)
        inspection = Inspection(dataset, pool, CheckOptions(), progress, models=models, threshold=options.threshold)
        evidence = gather(inspection, sorted({*models, *dataset.category_names()}))
    evidence.items["frames"] = 1  # nothing is removed here, so the verdict on a first frame stands
    decided = match(read_log(RunFolder(run)), evidence.items, evidence.categories)
    outcome = _filed(decide(evidence, decided.by_item, Policy(options.threshold)), dataset)
    scores = _with_broken(outputs.scores_table(outcome), dataset)

    if out is not None:
        with files.writing(out) as file:
            csv_files.write_table(scores, file)
    skipped = write_skipped_beside(out, dataset, progress) if out else report_skipped(dataset, None, progress)
    summary = {
        "command": "score",
        "method": models.method,
        "images": len(scores),
        "flagged": int(scores["outlier"].sum()),
        "skipped": len(skipped),
        "findings": outputs.count_by_kind(outcome),
    }
    return ScoreResult(
        out=out and shown_url(out),
        summary=summary,
        skipped=skipped,
        scores=scores,
        categories=outputs.category_table(outcome, {}),
        findings=outputs.findings_table(outcome),
    )


def _with_broken(scores: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """A file that could not be judged is flagged, so that a filter on `outlier` does not let it through."""
    if not dataset.broken:
        return scores
    broken = pd.DataFrame(dataset.broken)
    rows = broken.assign(outlier=1, suggested_category="", duplicate_of="", reason="unreadable: " + broken["problem"])
    rows = rows.assign(findings=UNREADABLE.name, action=Action.REMOVE.value)
    return pd.concat([scores, rows], ignore_index=True)[scores.columns]


def _filed(outcome: Outcome, dataset: Dataset) -> Outcome:
    """An image that came without a category is shown under its best."""
    images = outcome.items
    is_unfiled = ((images["category"] == "") | dataset.unfiled) & (images["best"] != "")
    return replace(outcome, items=images.assign(category=images["category"].mask(is_unfiled, images["best"])))


def _matching_backbone(models: Models, dataset: Dataset, options: ScoreOptions) -> Backbone | None:
    """The backbone to embed with, if DATA is images. Features of another kind than the run's are refused."""
    trained = models.index.backbone
    if dataset.features is not None:
        if trained and dataset.backbone:
            backbones.check_same(trained, dataset.backbone)
        return None
    if trained:
        return backbones.from_record(trained, options.backbone, options.downloads)
    if options.backbone is None:
        raise RaysglError(
            "The run was trained on features of an unrecorded backbone. Give a feature file, "
            "or name it with --backbone."
        )
    return backbones.resolve(options.backbone, downloads=options.downloads)
