"""`clean`: embed, run the checks, decide, train the models, and write the tables and the page."""

import os
from dataclasses import replace

import pandas as pd

from raysgl.actions.places import Places
from raysgl.actions.record import Record, record_of_run
from raysgl.checks.base import Inspection
from raysgl.checks.belonging import MIN_IMAGES
from raysgl.checks.evidence import EVIDENCE, Evidence, gather, read_evidence, write_evidence
from raysgl.checks.names import names_model
from raysgl.data.dataset import Dataset
from raysgl.data.sources import Source
from raysgl.data.vectors import write_feature_file
from raysgl.decisions import tables
from raysgl.decisions.decide import Action, Outcome, decide
from raysgl.decisions.log import Choice, read_decisions
from raysgl.decisions.matching import Decided
from raysgl.decisions.policy import Policy
from raysgl.detectors.base import MIN_ROWS
from raysgl.errors import RaysglError
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.report import gallery
from raysgl.runtime.local import LocalPool
from raysgl.sampling import digest
from raysgl.scoring import store
from raysgl.scoring.training import METHOD, Trained, adopt_models, train_models
from raysgl.storage.files import absolute
from raysgl.storage.origin import same_place
from raysgl.storage.run import INDEX, QUARANTINE, SUMMARY, RunFolder
from raysgl.workflows import cleaned, logs
from raysgl.workflows.features import check_output, list_data, report_skipped
from raysgl.workflows.results import ScoreResult
from raysgl.workflows.session import Session, open_session, with_penalty
from raysgl.workflows.stored import origin_of

LOCAL_THUMBNAILS = 2000  # so few are not worth starting Ray for, when only the threshold has changed


def clean(source: Source, out: str, options: Options) -> ScoreResult:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    options = with_penalty(options)
    given_decisions = read_decisions(options.decisions) if options.decisions else []
    check_output(out, folder=True)
    record = _record_of_moves(RunFolder(out), source, options)
    whole = list_data(source, options, progress, moved=Places(record).moved_files() if record else None)
    if options.names:
        names_model(options)  # a failed download should not wait for the embedding
    stored_decisions = cleaned.stored_decisions(RunFolder(out))

    with open_session("clean", whole.only(options.categories), out, options, progress) as session:
        run = session.run
        session.settle_penalty(options.lam, options.mu, options.point)
        dataset = session.embed()
        skipped = report_skipped(dataset, run.path("skipped.csv"), progress)

        with session.stage("clean"):
            is_released = _is_unchanged_format_1(run, dataset) and not options.names
            evidence = _evidence(session, dataset, whole.category_names(), is_released)
            decided = cleaned.match_all(stored_decisions, given_decisions, evidence, progress)
            cleaned.save_decisions(run, decided, evidence)
            write_evidence(run, evidence)
            policy = Policy(options.flagging_threshold, options.contamination).extended(
                record.policy if record else Policy()
            )
            disk = cleaned.disk_of(evidence, dataset.locate, dataset.root)
            outcome = decide(evidence, decided.by_image, policy, disk)
            trained = _models(session, dataset, evidence, decided, is_released)
        for note in evidence.notes:
            (progress.say if note.kind == "not-checked" else progress.warn)(note.message)

        with session.stage("report"):
            cleaned.write_tables(run, outcome, evidence, dataset.locate)
            if session.backbone is None:
                _write_kept_vectors(run, dataset, outcome)
            scores = tables.scores_table(outcome)
            categories = tables.category_table(outcome, evidence.shares)
            findings = tables.findings_table(outcome)
            logs.log_cleaning(session, categories, METHOD, outcome.threshold)
            summary = session.summary(
                dataset,
                evidence.failures | trained.failures,
                threshold=outcome.threshold,
                alone=len(evidence.shares) == 1,
                flagged=int(categories["flagged"].sum()),
                copies=int(categories["copies"].sum()),
                findings=tables.count_by_kind(outcome),
                notes=[
                    {"kind": note.kind, "categories": list(note.categories), "message": note.message}
                    for note in evidence.notes
                ],
            )
            shown = gallery.choose(scores)
            page_tables = {"scores": scores, "categories": categories, "skipped": skipped, "findings": findings}
            locate = dataset.locate if dataset.root else None
            thumbnails = _thumbnails(session, dataset, shown)
            run.write("report.html", gallery.clean_page(summary, page_tables, shown, thumbnails, locate))
        artifacts = ["scores.csv", "findings.csv", "tables/categories.csv"]
        session.finish(summary, artifacts, has_models=bool(trained.entries))
    return ScoreResult(
        out=str(run), summary=summary, skipped=skipped, scores=scores, categories=categories, findings=findings
    )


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


def _is_unchanged_format_1(run: RunFolder, dataset: Dataset) -> bool:
    """Format 1 did not record what its findings and models rest on. They hold if the images are the same."""
    if not run.had(SUMMARY) or run.summary()["format"] > 1:
        return False
    images = cleaned.stored_evidence(run, run.summary()).images
    return all(images[key].tolist() == dataset.table[key].tolist() for key in ("path", "category", "content"))


def _evidence(session: Session, dataset: Dataset, categories: list[str], is_released: bool) -> Evidence:
    """The stored evidence, if nothing that it rests on has changed."""
    run = session.run
    broken = [(image.path, image.content) for image in dataset.broken]
    options = session.options
    naming = [options.prompt, options.names_model] if options.names else None
    basis = digest(session.fingerprint, session.features_fingerprint, broken, naming)
    if is_released or run.had(EVIDENCE):
        stored = cleaned.stored_evidence(run, run.summary()) if is_released else read_evidence(run)
        if (is_released or stored.basis == basis) and not stored.failures:
            return _with_splits(replace(stored, basis=basis, categories=categories), dataset)
    inspection = Inspection(dataset, session.pool, session.options, session.progress, run, earlier=run)
    return replace(gather(inspection, categories), basis=basis)


def _with_splits(evidence: Evidence, dataset: Dataset) -> Evidence:
    """Format 1 called `val` images `test`."""
    evidence.images.loc[: len(dataset.table) - 1, "split"] = dataset.table["split"].to_numpy()
    return evidence


def _models(session: Session, dataset: Dataset, evidence: Evidence, decided: Decided, is_released: bool) -> Trained:
    """They learn from the default flags and the decisions, so that another threshold trains nothing."""
    images = decide(evidence, decided.by_image, Policy()).images
    images = images[(images["action"] != Action.REMOVE.value) & images["readable"]]
    pictures = images["duplicate_of"].where(images["duplicate_of"] != "", images["path"])
    distinct = images.assign(picture=pictures).drop_duplicates(["destination", "picture"])
    rows = dataset.table.index.to_numpy()
    members = {
        str(name): rows[positions]
        for name, positions in distinct.groupby("destination").groups.items()
        if len(positions) >= (MIN_ROWS if name in evidence.shares else MIN_IMAGES)
    }
    if is_released:
        changes = [decision for decision in decided.by_image.values() if decision.choice is not Choice.KEEP]
        changed = {name for decision in changes for name in (decision.category, decision.to)}
        adopt_models(dataset, {name: members[name] for name in members.keys() - changed}, session.run)
    trained = train_models(dataset, members, session.options, session.pool, session.run, session.progress)
    reasons = dict(zip(evidence.images["category"], evidence.images["unjudged"], strict=True))
    unjudged = {
        name: reasons.get(name) or "not judged: the run has no model of its category"
        for name in evidence.categories
        if name not in trained.entries
    }
    if trained.entries:
        store.write_index(session.run, store.Index(trained.entries, METHOD, dataset.backbone, dataset.width, unjudged))
    else:
        session.run.discard(INDEX)
    return trained


def _write_kept_vectors(run: RunFolder, dataset: Dataset, outcome: Outcome) -> None:
    images = outcome.images[outcome.images["readable"]]
    table = dataset.table.assign(category=images["destination"].to_numpy())
    with run.writing("kept.npz") as file:
        write_feature_file(replace(dataset, table=table[(images["action"] != Action.REMOVE.value).to_numpy()]), file)


def _thumbnails(session: Session, dataset: Dataset, shown: "pd.DataFrame") -> dict[str, str]:
    if dataset.root is None:
        return {}
    pictured = shown[shown["pictured"]]
    wanted = {
        content: dataset.locate(path) for content, path in zip(pictured["content"], pictured["path"], strict=True)
    }
    pool = session.pool if len(wanted) > LOCAL_THUMBNAILS else LocalPool(gpus=0)
    return gallery.gather_thumbnails(wanted, pool, session.run, session.progress)
