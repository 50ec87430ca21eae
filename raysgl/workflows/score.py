"""`score`: judge new images with a run's models."""

from dataclasses import replace

import pandas as pd

from raysgl.checks.base import Inspection
from raysgl.checks.evidence import gather
from raysgl.checks.unreadable import UNREADABLE
from raysgl.data import backbones
from raysgl.data.cache import model_downloads
from raysgl.data.dataset import Dataset
from raysgl.data.sources import Source
from raysgl.decisions import tables as result_tables
from raysgl.decisions.decide import Action, Outcome, decide
from raysgl.decisions.matching import match
from raysgl.decisions.policy import Policy
from raysgl.errors import RaysglError
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.runtime.pool import open_pool
from raysgl.storage import files, tables
from raysgl.storage.run import RunFolder
from raysgl.urls import shown_url
from raysgl.workflows import features
from raysgl.workflows.cleaned import stored_decisions
from raysgl.workflows.models import Models, load
from raysgl.workflows.results import ScoreResult


def score(run: str, source: Source, out: str | None, options: Options) -> ScoreResult:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    models = load(run, method=options.method)
    if out is not None:
        features.check_output_file(out)
    dataset = features.list_data(source, options, progress, need_categories=False).only(options.categories)
    if out is not None:
        features.check_apart_from_data(out, dataset)
    backbone = _matching_backbone(models, dataset, options)
    with open_pool(options, progress, impatient=True) as pool:
        dataset = features.with_features(dataset, backbone, options, pool, progress)
        inspection = Inspection(dataset, pool, options, progress, models=models)
        evidence = gather(inspection, sorted({*models, *dataset.category_names()}))
    evidence.images["frames"] = 1  # nothing is removed here, so the verdict on a first frame stands
    decided = match(stored_decisions(RunFolder(run)), evidence.images, evidence.categories)
    outcome = _filed(decide(evidence, decided.by_image, Policy(options.flagging_threshold)), dataset)
    scores = _with_broken(result_tables.scores_table(outcome), dataset)

    if out is not None:
        with files.writing(out) as file:
            tables.write_table(scores, file)
    skipped = features.report_skipped(dataset, features.skipped_beside(out, dataset), progress)
    summary = {
        "command": "score",
        "method": models.method,
        "images": len(scores),
        "flagged": int(scores["outlier"].sum()),
        "skipped": len(skipped),
        "findings": result_tables.count_by_kind(outcome),
    }
    return ScoreResult(
        out=out and shown_url(out),
        summary=summary,
        skipped=skipped,
        scores=scores,
        categories=result_tables.category_table(outcome, {}),
        findings=result_tables.findings_table(outcome),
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
    images = outcome.images
    is_unfiled = ((images["category"] == "") | dataset.unfiled) & (images["best"] != "")
    return replace(outcome, images=images.assign(category=images["category"].mask(is_unfiled, images["best"])))


def _matching_backbone(models: Models, dataset: Dataset, options: Options) -> backbones.Backbone | None:
    """The backbone to embed with, if DATA is images. Features of another kind than the run's are refused."""
    trained = models._backbone_record
    if dataset.features is not None:
        if trained and dataset.backbone:
            backbones.check_same(trained, dataset.backbone)
        return None
    if trained:
        return backbones.from_record(trained, options.backbone, model_downloads(options.cache_dir))
    if options.backbone is None:
        raise RaysglError(
            "The run was trained on features of an unrecorded backbone. Give a feature file, "
            "or name it with --backbone."
        )
    return features.choose_backbone(dataset, options)
