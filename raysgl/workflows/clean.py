"""`clean`: embed, run the checks, decide, train the models, and write the tables and the page."""

import os
from dataclasses import asdict, replace

import pandas as pd

from raysgl.actions.places import Places
from raysgl.actions.record import Record, record_of_run
from raysgl.checks.evidence import Evidence, write_evidence
from raysgl.checks.names import names_model
from raysgl.data.dataset import Dataset, Filing
from raysgl.data.objects import Images
from raysgl.data.sources import Source
from raysgl.data.vectors import write_feature_file
from raysgl.decisions import tables
from raysgl.decisions.decide import Action, Outcome, decide
from raysgl.decisions.learning import Learner
from raysgl.decisions.log import read_decisions
from raysgl.decisions.policy import Policy
from raysgl.errors import RaysglError
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.report.catalogue import Catalogue
from raysgl.report.offline import offline_page
from raysgl.scoring.training import METHOD, Trained
from raysgl.storage.files import absolute
from raysgl.storage.origin import same_place
from raysgl.storage.run import QUARANTINE, SUMMARY, RunFolder
from raysgl.urls import without_secrets
from raysgl.workflows import cleaned, logs
from raysgl.workflows.against import read_reference
from raysgl.workflows.clean_decisions import Carried
from raysgl.workflows.clean_evidence import evidence_for, is_unchanged_format_1
from raysgl.workflows.clean_models import save_models
from raysgl.workflows.features import check_output, list_data, report_skipped
from raysgl.workflows.results import ScoreResult
from raysgl.workflows.session import Session, open_session, with_penalty
from raysgl.workflows.stored import origin_of

ARTIFACTS = ["scores.csv", "findings.csv", "tables/categories.csv"]


def clean(source: Source, out: str, options: Options) -> ScoreResult:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    options = with_penalty(options)
    given_decisions = read_decisions(options.decisions) if options.decisions else []
    check_output(out, folder=True)
    if options.against and same_place(absolute(options.against), absolute(out)):
        raise RaysglError("--out is the run of --against. Give the batch a folder of its own.")
    reference = read_reference(options.against, progress) if options.against else None
    record = _record_of_moves(RunFolder(out), source, options)
    moved = Places(record).moved_files() if record else None
    whole = list_data(source, options, progress, moved=moved, keep_cells=isinstance(source, Images))
    if options.names:
        names_model(options)  # a failed download should not wait for the embedding
    cleaned.keep_format_1_decisions(RunFolder(out))
    carried = Carried.before_the_run(RunFolder(out), given_decisions)

    model = reference.dataset.backbone if reference else None
    with open_session("clean", whole.only(options.categories), out, options, progress, model) as session:
        run = session.run
        session.settle_penalty(options.lam, options.mu, options.point)
        dataset = session.embed()
        skipped = report_skipped(dataset, run.path("skipped.csv"), progress)

        with session.stage("clean"):
            is_released = is_unchanged_format_1(run, dataset) and not options.names and not reference
            carried.follow(run, dataset, reference)
            evidence = evidence_for(session, dataset, whole.category_names(), reference, is_released)
            decided = carried.matched(evidence, dataset.root, progress)
            cleaned.save_decisions(run, decided, evidence)
            rows = dataset.table.index.to_numpy()
            evidence = Learner(evidence, lambda images: dataset.take(rows[images])).taught(evidence, decided.by_image)
            write_evidence(run, evidence)
            policy = Policy(options.flagging_threshold, options.contamination).extended(
                record.policy if record else Policy()
            )
            outcome = decide(
                evidence, decided.by_image, policy, cleaned.disk_of(evidence, dataset.locate, dataset.root)
            )
            trained = Trained() if reference else save_models(session, dataset, evidence, decided, is_released)
        for note in evidence.notes:
            (progress.say if note.kind == "not-checked" else progress.warn)(note.message)

        with session.stage("report"):
            result = _report(session, dataset, evidence, outcome, skipped, trained.failures)
            locate = dataset.locate if dataset.root else None
            catalogue = Catalogue(evidence, outcome, decided.by_image)
            run.write("report.html", offline_page(catalogue, result.summary, locate, session.pool, run, progress))
        session.finish(result.summary, ARTIFACTS, has_models=bool(trained.entries))
    return result


def _record_of_moves(run: RunFolder, source: Source, options: Options) -> Record | None:
    """While images are aside, the run is about their DATA, with each image where it was."""
    if not run.exists(QUARANTINE) or not run.exists(SUMMARY):
        return None
    origin = origin_of(run, run.summary())
    assert origin is not None
    record = record_of_run(run, run.marker.id, origin)
    is_same_data = isinstance(source, str) and same_place(absolute(os.path.expanduser(source)), record.data)
    if is_same_data and not options.overwrite:
        record.origin = replace(record.origin, root=absolute(os.path.expanduser(str(source))))
        return record
    if record.folder.exists() and not Places(record).made_moves():
        record.moves = []
        record.save()
        return None
    raise RaysglError(
        f"{run} has images in quarantine, from {record.data}. Restore them first, or choose another --out."
    )


def _report(
    session: Session,
    dataset: Dataset,
    evidence: Evidence,
    outcome: Outcome,
    skipped: pd.DataFrame,
    failures: dict[str, str],
) -> ScoreResult:
    cleaned.write_tables(session.run, outcome, evidence, dataset.shown_location)
    _write_cells(session.run, dataset)
    if session.backbone is None:
        _write_kept_vectors(session.run, dataset, outcome)
    categories = tables.category_table(outcome, evidence.shares)
    logs.log_cleaning(session, categories, METHOD, outcome.threshold)
    summary = session.summary(
        dataset,
        evidence.failures | failures,
        threshold=outcome.threshold,
        alone=len(evidence.shares) == 1,
        flagged=int(categories["flagged"].sum()),
        copies=int(categories["copies"].sum()),
        findings=tables.count_by_kind(outcome),
        notes=[asdict(note) | {"categories": list(note.categories)} for note in evidence.notes],
        skipped=len(skipped),
    )
    return ScoreResult(
        out=str(session.run),
        summary=summary,
        skipped=skipped,
        scores=tables.scores_table(outcome),
        categories=categories,
        findings=tables.findings_table(outcome),
    )


def _write_cells(run: RunFolder, dataset: Dataset) -> None:
    """A table in Python is gone when the export needs its further columns."""
    if "cells" in dataset.table and dataset.account.columns and dataset.filing is not Filing.PACKED:
        rows = zip(dataset.table["path"].tolist(), dataset.table["cells"].tolist(), strict=True)
        cells = {path: {key: without_secrets(text) for key, text in row.items()} for path, row in rows}
        run.write_json(cleaned.CELLS, cells, indent=None)
    else:
        run.discard(cleaned.CELLS)


def _write_kept_vectors(run: RunFolder, dataset: Dataset, outcome: Outcome) -> None:
    images = outcome.images[outcome.images["readable"]]
    table = dataset.table.assign(category=images["destination"].to_numpy())
    with run.writing("kept.npz") as file:
        write_feature_file(replace(dataset, table=table[(images["action"] != Action.REMOVE.value).to_numpy()]), file)
