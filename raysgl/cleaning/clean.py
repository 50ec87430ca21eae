"""`clean`: embed, run the checks, decide, and write the tables and the page."""

import os
from dataclasses import asdict, replace

import pandas as pd

from raysgl.cleaning import cleaned, outputs
from raysgl.cleaning.actions.places import Places
from raysgl.cleaning.actions.record import Record, record_of_run
from raysgl.cleaning.against import read_reference
from raysgl.cleaning.carried import Carried
from raysgl.cleaning.checking import evidence_for, write_rows
from raysgl.cleaning.checks.belonging.names import names_model
from raysgl.cleaning.checks.evidence import Evidence, write_evidence
from raysgl.cleaning.decisions.boxes import with_decided_proposals
from raysgl.cleaning.decisions.decide import Action, Outcome, decide
from raysgl.cleaning.decisions.learning import rerank
from raysgl.cleaning.decisions.log import read_decisions
from raysgl.cleaning.decisions.matching import Decided
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.options import CleanOptions
from raysgl.cleaning.review.catalogue import Catalogue
from raysgl.cleaning.review.offline import offline_page
from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset, Filing
from raysgl.data.formats.objects import Images
from raysgl.data.formats.vectors import write_feature_file
from raysgl.data.sources import Source
from raysgl.data.storage.files import absolute
from raysgl.errors import RaysglError
from raysgl.features.choosing import choose_backbone, quickest
from raysgl.results import ScoreResult
from raysgl.runs.files import QUARANTINE, SKIPPED, SUMMARY
from raysgl.runs.folder import RunFolder
from raysgl.runs.inputs import list_data
from raysgl.runs.origin import same_place
from raysgl.runs.outputs import check_output, report_skipped
from raysgl.runs.session import Session, open_session
from raysgl.runs.stored import recorded_backbone
from raysgl.runs.tracking.tracker import MOST_CHILDREN
from raysgl.sampling import digest
from raysgl.urls import without_secrets

ARTIFACTS = ["scores.csv", "findings.csv", "tables/categories.csv"]


def clean(source: Source, out: str, options: CleanOptions) -> ScoreResult:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    given_decisions = read_decisions(options.decisions) if options.decisions else []
    check_output(out, folder=True)
    if options.against and same_place(absolute(options.against), absolute(out)):
        raise RaysglError("--out is the run of --against. Give the batch a folder of its own.")
    reference = read_reference(options.against, progress) if options.against else None
    record = _record_of_moves(RunFolder(out), source, options)
    moved = Places(record).moved_files() if record else {}
    whole = list_data(source, options, progress, moved=moved, keep_cells=isinstance(source, Images))
    if whole.annotations:
        _check_options_for_boxes(options)
    listed = whole.only(options.categories)
    if options.names:
        names_model(options)  # a failed download should not wait for the embedding
    carried = Carried.before_the_run(RunFolder(out), given_decisions)
    recorded = reference.dataset.backbone if reference else recorded_backbone(out, options)
    backbone = choose_backbone(listed, options, recorded)
    if backbone and backbone.engine and options.exact:
        raise RaysglError(
            f"{options.against or out} was embedded without --exact. Leave that out, or start again with --overwrite."
        )

    with open_session(listed, backbone, out, options, progress, follows_data=True, impatient=True) as session:
        if backbone and backbone != recorded and not options.exact:
            backbone = quickest(backbone, options, session.pool)
        dataset = session.embed(listed, backbone)
        skipped = report_skipped(dataset, f"{session.run}/{SKIPPED}", progress)

        with session.stage("clean"):
            carried.follow(session.run, dataset, reference)
            categories = sorted(whole.annotations.classes) if whole.annotations else whole.category_names()
            evidence = evidence_for(session, dataset, options, categories, reference)
            evidence = with_decided_proposals(evidence, [*carried.stored, *carried.given])
            decided = carried.matched(evidence, dataset.root, progress)
            rows = dataset.table.index.to_numpy()
            evidence = rerank(evidence, lambda positions: dataset.take(rows[positions]), decided.by_item)
            policy = Policy(options.threshold, options.contamination).extended(record.policy if record else Policy())
            outcome = decide(evidence, decided.by_item, policy, cleaned.disk_of(evidence, dataset.locate, dataset.root))
        for note in evidence.notes:
            (progress.info if note.kind == "not-checked" else progress.warn)(note.message)

        result = _result(session, dataset, evidence, outcome, skipped)
        _log(session, result.categories, outcome.threshold)
        with session.publishing(result.summary, skipped):
            _write_run(session.run, dataset, evidence, decided, outcome)
            if backbone is None:
                _write_kept_vectors(session.run, dataset, outcome)
            catalogue, locate = Catalogue(evidence, outcome, decided.by_item), dataset.locate if dataset.root else None
            session.run.write("report.html", offline_page(catalogue, outcome, result.summary, locate, session))
        session.finish(result.summary, ARTIFACTS)
    return result


def _check_options_for_boxes(options: CleanOptions) -> None:
    for name in ("against", "names", "categories"):
        if getattr(options, name):
            raise RaysglError(f"--{name} does not work on boxes. Leave it out, or judge the pictures with --no-boxes.")


def _record_of_moves(run: RunFolder, source: Source, options: CleanOptions) -> Record | None:
    """While images are aside, the run is about their DATA, with each image where it was."""
    if not run.exists(QUARANTINE) or not run.exists(SUMMARY):
        return None
    origin = cleaned.CleanedRun(run, run.summary(), Progress()).origin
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


def _result(
    session: Session, dataset: Dataset, evidence: Evidence, outcome: Outcome, skipped: pd.DataFrame
) -> ScoreResult:
    summary = session.summary(dataset, evidence.failures) | outputs.counts(outcome)
    summary |= {
        "alone": len(evidence.shares) == 1,
        "notes": [asdict(note) | {"categories": list(note.categories)} for note in evidence.notes],
        "skipped": len(skipped),
        "basis": digest(evidence.basis, float(evidence.findings["score"].sum())),
    }
    return ScoreResult(
        out=str(session.run),
        summary=summary,
        skipped=skipped,
        scores=outputs.scores_table(outcome),
        categories=outputs.category_table(outcome, evidence.shares),
        findings=outputs.findings_table(outcome),
    )


def _log(session: Session, categories: pd.DataFrame, threshold: float) -> None:
    counts = categories.set_index("category").astype(float)
    totals = counts.sum().to_dict()
    if "boxes" in counts:
        del totals["images"]  # a picture may have several classes
    else:
        totals["share_flagged"] = totals["flagged"] / totals["images"]
        totals["estimated_share"] = (counts["estimated_share"] * counts["images"]).sum() / totals["images"]
    session.tracker.log(metrics=totals | {"threshold": threshold})
    children = counts.to_dict("index") if len(counts) <= MOST_CHILDREN else {}
    session.tracker.keep_categories(list(children))
    for name, metrics in children.items():
        about = {"category": name}
        session.tracker.log(("", name), params=session.shared_params | about, tags=about, metrics=metrics)


def _write_run(run: RunFolder, dataset: Dataset, evidence: Evidence, decided: Decided, outcome: Outcome) -> None:
    write_evidence(run, evidence)
    write_rows(run, dataset)
    cleaned.save_decisions(run, decided, evidence)
    outputs.write_tables(run, outcome, evidence.shares, dataset.shown_location)
    # A table in Python is gone when the export needs its further columns.
    if "cells" in dataset.table and dataset.account.columns and dataset.filing is not Filing.PACKED:
        rows = zip(dataset.table["path"].tolist(), dataset.table["cells"].tolist(), strict=True)
        cells = {path: {key: without_secrets(text) for key, text in row.items()} for path, row in rows}
        run.write_json(cleaned.CELLS, cells, indent=None)
    elif run.had(cleaned.CELLS):
        run.write_json(cleaned.CELLS, {})


def _write_kept_vectors(run: RunFolder, dataset: Dataset, outcome: Outcome) -> None:
    images = outcome.items[outcome.items["readable"]]
    table = dataset.table.assign(category=images["destination"].to_numpy())
    with run.writing("kept.npz") as file:
        write_feature_file(replace(dataset, table=table[(images["action"] != Action.REMOVE.value).to_numpy()]), file)
