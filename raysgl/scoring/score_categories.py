"""`score`, for models that see a picture as a whole."""

import pandas as pd

from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset
from raysgl.errors import RaysglError
from raysgl.features import backbones
from raysgl.features.embedding import embed_dataset
from raysgl.numerics import blocks
from raysgl.options import ScoreOptions
from raysgl.results import ScoreResult
from raysgl.scoring.categories import Models
from raysgl.scoring.gallery.page import write_score_report
from raysgl.scoring.reasons import MISFILED
from raysgl.scoring.tables import Scoring


def score(scoring: Scoring, models: Models) -> ScoreResult:
    scoring.dataset = dataset = embedded(scoring, models)
    table, threshold = dataset.table, scoring.options.threshold
    parts = blocks(table.index.to_numpy(), max(1, 2**22 // dataset.width))
    verdicts = pd.concat(
        models.score(dataset.take(rows), table["category"][rows], threshold=threshold) for rows in parts
    )
    judged = (
        table[["path", "category", "split", "content"]].reset_index(drop=True).join(verdicts.reset_index(drop=True))
    )
    is_unfiled = ((judged["category"] == "") | dataset.unfiled) & ~judged["category"].isin(list(models))
    judged["category"] = judged["category"].mask(is_unfiled, judged["suggested_category"])
    kinds = (judged["reason"] == MISFILED).map({True: MISFILED, False: "off-topic"})
    judged = judged.assign(findings=kinds.where(judged["outlier"] == 1, ""), detail=judged["reason"])
    result = scoring.finish(judged, models.method)
    if scoring.options.report:
        write_score_report(result.scores, {}, dataset, models, scoring.options)
    return result


def embedded(scoring: Scoring, models: Models) -> Dataset:
    dataset, options = scoring.dataset, scoring.options
    if options.maps:
        raise RaysglError("--maps needs a run of --task defects. These models see a picture as a whole.")
    backbone = _matching_backbone(models, dataset, options)
    return embed_dataset(dataset, backbone, options.cache, scoring.pool, scoring.progress)


def _matching_backbone(models: Models, dataset: Dataset, options: ScoreOptions) -> Backbone | None:
    """The backbone to embed with, if DATA is images. Features of another kind than the run's are refused."""
    trained = models.index.backbone
    if dataset.features is not None:
        if trained and dataset.backbone:
            backbones.check_same(trained, dataset.backbone)
        return None
    if trained:
        return models.backbone
    if options.backbone is None:
        raise RaysglError(
            "The run was trained on features of an unrecorded backbone. Give a feature file, "
            "or name it with --backbone."
        )
    return backbones.resolve(options.backbone, downloads=options.downloads)
