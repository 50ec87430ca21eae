"""`score`, for a cleaning: the checks of `clean`, with saved models in place of learning."""

from dataclasses import replace

from raysgl.cleaning import outputs
from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.belonging.check import OFF_TOPIC
from raysgl.cleaning.checks.evidence import gather
from raysgl.cleaning.decisions.decide import Outcome, decide
from raysgl.cleaning.decisions.log import read_log
from raysgl.cleaning.decisions.matching import match
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.options import CheckOptions
from raysgl.data.dataset import Dataset
from raysgl.results import ScoreResult
from raysgl.scoring.categories import Models
from raysgl.scoring.gallery.page import write_score_report
from raysgl.scoring.score_categories import embedded
from raysgl.scoring.tables import Scoring


def score(scoring: Scoring, models: Models) -> ScoreResult:
    scoring.dataset = dataset = embedded(scoring, models)
    options, pool, progress = scoring.options, scoring.pool, scoring.progress
    inspection = Inspection(dataset, pool, CheckOptions(), progress, models=models, threshold=options.threshold)
    evidence = gather(inspection, sorted({*models, *dataset.category_names()}))
    evidence.items["frames"] = 1  # nothing is removed here, so the verdict on a first frame stands
    decided = match(read_log(models.run), evidence.items, evidence.categories)
    outcome = _filed(
        decide(evidence, decided.by_item, Policy(options.threshold, kinds=frozenset([OFF_TOPIC.name]))), dataset
    )
    tables = outputs.scores_table(outcome), outputs.category_table(outcome, {}), outputs.findings_table(outcome)
    result = scoring.write(*tables, models.method)
    result.summary["findings"] = outputs.count_by_kind(outcome)
    if options.report:
        write_score_report(result.scores, {}, dataset, models, options)
    return result


def _filed(outcome: Outcome, dataset: Dataset) -> Outcome:
    """An image that came without a category is shown under its best."""
    images = outcome.items
    is_unfiled = ((images["category"] == "") | dataset.unfiled) & (images["best"] != "")
    return replace(outcome, items=images.assign(category=images["category"].mask(is_unfiled, images["best"])))
