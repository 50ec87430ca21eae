"""`score`, for a cleaning or a search of categories: the checks of `clean`, with saved models in place of learning."""

from dataclasses import replace

from raysgl.cleaning import outputs
from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.evidence import gather
from raysgl.cleaning.decisions.decide import Outcome, decide
from raysgl.cleaning.decisions.log import read_log
from raysgl.cleaning.decisions.matching import match
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.options import CheckOptions
from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset
from raysgl.errors import RaysglError
from raysgl.features import backbones
from raysgl.features.embedding import embed_dataset
from raysgl.gallery.page import write_score_report
from raysgl.models.saved import Models
from raysgl.options import ScoreOptions
from raysgl.results import ScoreResult
from raysgl.runs.folder import RunFolder
from raysgl.runs.outputs import (
    write_scores,
)


def score(
    run: str, models: Models, dataset: Dataset, out: str | None, options: ScoreOptions, pool: Pool, progress: Progress
) -> ScoreResult:
    if options.maps:
        raise RaysglError("--maps needs a run of --task defects. These models see a picture as a whole.")
    dataset = embed_dataset(dataset, _matching_backbone(models, dataset, options), options.cache, pool, progress)
    inspection = Inspection(dataset, pool, CheckOptions(), progress, models=models, threshold=options.threshold)
    evidence = gather(inspection, sorted({*models, *dataset.category_names()}))
    evidence.items["frames"] = 1  # nothing is removed here, so the verdict on a first frame stands
    decided = match(read_log(RunFolder(run)), evidence.items, evidence.categories)
    outcome = _filed(decide(evidence, decided.by_item, Policy(options.threshold)), dataset)
    tables = outputs.scores_table(outcome), outputs.category_table(outcome, {}), outputs.findings_table(outcome)
    result = write_scores(*tables, dataset, models.method, out, progress)
    result.summary["findings"] = outputs.count_by_kind(outcome)
    if options.report:
        write_score_report(options.report, result.scores, {}, dataset, options.threshold)
    return result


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
