"""`score`: judge new images with a run's models."""

import numpy as np
import pandas as pd

from raysgl.cleaning.copies import find_copies
from raysgl.cleaning.flags import COLUMNS, category_table
from raysgl.data import backbones
from raysgl.data.dataset import Dataset
from raysgl.data.sources import Source
from raysgl.errors import RaysglError, redact
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.runtime import open_pool
from raysgl.scoring.scorer import Models, load
from raysgl.storage import files, tables
from raysgl.workflows import features
from raysgl.workflows.results import ScoreResult


def score(run: str, source: Source, out: str | None, options: Options) -> ScoreResult:
    progress, models = Progress(quiet=options.quiet), load(run)
    if out is not None:
        features.check_output(out, folder=False)
        if isinstance(source, str) and files.absolute(source) == files.absolute(out):
            raise RaysglError("--out would overwrite DATA. Give it another name.")
    dataset = features.list_data(source, options, progress, need_categories=False).only(options.categories)
    backbone = _matching_backbone(models, dataset, options)
    with open_pool(options, progress) as pool:
        dataset = features.with_features(dataset, backbone, options, pool, progress)

    table, parts, done = dataset.table.reset_index(drop=True), [], 0
    for rows in dataset.chunks():
        filed = table["category"][done : (done := done + len(rows))].tolist()
        parts.append(models.score(rows, filed, threshold=0.5 if options.threshold is None else options.threshold))
    scores = pd.concat([table, pd.concat(parts, ignore_index=True)], axis="columns")
    unfiled = (table["category"] == "") | (dataset.unfiled & ~table["category"].isin(list(models)))
    leaders = find_copies(dataset)
    scores = scores.assign(
        category=table["category"].mask(unfiled, scores["suggested_category"]),
        duplicate_of=np.where(leaders == table.index, "", table["path"].to_numpy()[leaders]),
    )[COLUMNS]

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
    }
    return ScoreResult(
        out=out and redact(out), summary=summary, skipped=skipped, scores=scores, categories=category_table(scores, {})
    )


def _matching_backbone(models: Models, dataset: Dataset, options: Options) -> backbones.Backbone | None:
    """The backbone to embed with, if DATA is images. Features of another kind than the run's are refused."""
    trained = models._backbone_record
    if dataset.features is not None:
        if trained and dataset.backbone:
            backbones.check_same(trained, dataset.backbone)
        return None
    if trained:
        return backbones.from_record(trained, options.backbone, features.downloads(options))
    if options.backbone is None:
        raise RaysglError(
            "The run was trained on features of an unrecorded backbone. Give a feature file, "
            "or name it with --backbone."
        )
    return features.choose_backbone(dataset, options)
