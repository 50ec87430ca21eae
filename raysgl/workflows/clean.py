"""`clean`: embed, judge every image, flag, and write the page to review them in."""

from dataclasses import replace

import pandas as pd

from raysgl.cleaning import flags
from raysgl.cleaning.pipeline import METHOD, Cleaner
from raysgl.data.dataset import Dataset
from raysgl.data.sources import Source
from raysgl.data.vectors import write_feature_file
from raysgl.errors import redact
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.report import gallery
from raysgl.runtime.local import LocalPool
from raysgl.scoring.store import write_index
from raysgl.storage.run import RunFolder
from raysgl.workflows import logs
from raysgl.workflows.features import check_output, list_data, report_skipped
from raysgl.workflows.results import ScoreResult
from raysgl.workflows.session import Session, open_session, with_penalty

LOCAL_THUMBNAILS = 2000  # so few are not worth starting Ray for, when only the threshold has changed


def clean(source: Source, out: str, options: Options) -> ScoreResult:
    progress, options = Progress(quiet=options.quiet), with_penalty(options)
    decisions = flags.read_decisions(options.decisions) if options.decisions else {}
    check_output(out, folder=True)
    dataset = list_data(source, options, progress).only(options.categories)

    with open_session("clean", dataset, out, options, progress) as session:
        run = session.run
        session.settle_penalty(options.lam, options.mu)
        dataset = session.embed(dataset)
        skipped = report_skipped(dataset, run.path("skipped.csv"), progress)

        with session.stage("clean"):
            cleaning = Cleaner(dataset, options, session.pool, run, progress).clean()
            scores, threshold = flags.flag(dataset.table, cleaning.verdicts, options.threshold, options.contamination)
            scores = flags.apply_decisions(scores, decisions)
        if alone := len(cleaning.shares) == 1:
            progress.warn(
                "With one category there is nothing to compare with: trust the order more than the probabilities."
            )

        with session.stage("report"):
            has_models = write_index(run, cleaning.models, dataset.backbone, dataset.width)
            categories = flags.category_table(scores, cleaning.shares)
            logs.log_cleaning(session, categories, METHOD, threshold)
            run.write_table("scores.csv", scores)
            run.write_table("tables/categories.csv", categories)
            _write_kept(run, dataset, scores, vectors=session.backbone is None)
            counts = {"flagged": int(categories["flagged"].sum()), "copies": int(categories["copies"].sum())}
            summary = session.summary(dataset, cleaning.failures, threshold=threshold, alone=alone, **counts)
            shown = gallery.choose(scores)
            tables = {"scores": scores, "categories": categories, "skipped": skipped}
            locate = dataset.locate if dataset.root else None
            run.write(
                "report.html",
                gallery.clean_page(summary, tables, shown, _thumbnails(session, dataset, shown), locate, decisions),
            )
        session.finish(summary, ["scores.csv", "tables/categories.csv"], has_models=has_models)
    return ScoreResult(out=str(run), summary=summary, skipped=skipped, scores=scores, categories=categories)


def _write_kept(run: RunFolder, dataset: Dataset, scores: pd.DataFrame, *, vectors: bool) -> None:
    """The dataset without its outliers, as a DATA: a list of files and, if it came as vectors, those too."""
    kept = replace(dataset, table=dataset.table[scores["outlier"].to_numpy() == 0])
    columns = ["category", "split"] if (kept.table["split"] != "").any() else ["category"]
    paths = [redact(kept.locate(path)) for path in kept.table["path"].tolist()]
    run.write_table("kept.csv", kept.table[columns].assign(path=paths)[["path", *columns]])
    if vectors:
        with run.writing("kept.npz") as file:
            write_feature_file(kept, file)


def _thumbnails(session: Session, dataset: Dataset, shown: pd.DataFrame) -> dict[str, str]:
    if dataset.root is None:
        return {}
    pictured = shown[shown["pictured"]]
    wanted = {
        content: dataset.locate(path) for content, path in zip(pictured["content"], pictured["path"], strict=True)
    }
    pool = session.pool if len(wanted) > LOCAL_THUMBNAILS else LocalPool(gpus=0)
    return gallery.gather_thumbnails(wanted, pool, session.run, session.progress)
