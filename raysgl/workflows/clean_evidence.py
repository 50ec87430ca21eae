"""The evidence of a `clean`: what its RUN has stored if that still holds, and else the checks' own."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from raysgl.checks.base import Inspection
from raysgl.checks.evidence import EVIDENCE, Evidence, gather, read_evidence
from raysgl.data.cache import FeatureCache, cache_folder, open_cache
from raysgl.data.dataset import Dataset
from raysgl.decisions.following import new_images
from raysgl.numerics import blocks
from raysgl.sampling import digest
from raysgl.storage.matrix import FEATURES, MEASURES, write_matrix
from raysgl.storage.run import SUMMARY, RunFolder
from raysgl.workflows.against import Reference, about_the_batch, joined
from raysgl.workflows.cleaned import stored_evidence
from raysgl.workflows.session import Session

CHECKS_VERSION = 2  # whatever changes a finding needs a new number


def is_unchanged_format_1(run: RunFolder, dataset: Dataset) -> bool:
    """Format 1 did not record what its findings and models rest on. They hold if the images are the same."""
    if not run.had(SUMMARY) or run.summary()["format"] > 1:
        return False
    images = stored_evidence(run, run.summary()).images
    return all(images[key].tolist() == dataset.table[key].tolist() for key in ("path", "category", "content"))


def evidence_for(
    session: Session, dataset: Dataset, categories: list[str], reference: Reference | None, is_released: bool
) -> Evidence:
    run, basis = session.run, _basis(session, dataset, reference)
    stored = (
        read_evidence(run) if run.had(EVIDENCE) else stored_evidence(run, run.summary()) if run.had(SUMMARY) else None
    )
    if stored and (is_released or stored.basis == basis) and not stored.failures:
        if is_released or not run.had(FEATURES):
            _write_rows(run, dataset)
        stored.images.loc[: len(dataset.table) - 1, "split"] = dataset.table["split"].to_numpy()  # format 1 had no val
        return replace(stored, basis=basis, categories=stored.categories if reference else categories)
    with _cache_of(session) as cache:
        inspection = Inspection(dataset, session.pool, session.options, session.progress, run, earlier=run, cache=cache)
        evidence = _checked(inspection, categories, reference)
    if stored:
        evidence.images["new"] = new_images(evidence.images, stored.images)
    _write_rows(run, dataset)
    return replace(evidence, basis=basis)


def _basis(session: Session, dataset: Dataset, reference: Reference | None) -> str:
    options = session.options
    broken = [(image.path, image.content) for image in dataset.broken if image.content]
    splits = digest(dataset.table["split"].tolist())
    naming = [options.prompt, options.names_model] if options.names else None
    against = [reference.dataset.fingerprint(), reference.dataset.table["split"].tolist()] if reference else None
    return digest(CHECKS_VERSION, session.fingerprint, splits, session.features_fingerprint, broken, naming, against)


def _cache_of(session: Session) -> AbstractContextManager[FeatureCache | None]:
    if session.backbone is None:
        return nullcontext()
    return open_cache(cache_folder(session.options.cache_dir), session.backbone.key, session.progress)


def _checked(inspection: Inspection, categories: list[str], reference: Reference | None) -> Evidence:
    if reference is None:
        return gather(inspection, categories)
    inspection = replace(
        inspection, dataset=joined(inspection.dataset, reference.dataset), run=None, earlier=reference.run
    )
    evidence = gather(inspection, sorted({*categories, *reference.dataset.category_names()}))
    return about_the_batch(evidence, len(reference.dataset.table))


def _write_rows(run: RunFolder, dataset: Dataset) -> None:
    """For the review to learn with, and for other batches to be judged against."""
    rows = dataset.table.index.to_numpy()
    fits_half = all(np.abs(chunk).max() < 6e4 and np.abs(chunk).mean() > 1e-3 for chunk in dataset.chunks())
    write_matrix(run, FEATURES, dataset.chunks(), (len(rows), dataset.width), "<f2" if fits_half else "<f4")
    if (signatures := dataset.signatures) is None:
        run.discard(MEASURES)
    else:
        write_matrix(
            run, MEASURES, (signatures[part] for part in blocks(rows)), (len(rows), signatures.shape[1]), "|u1"
        )
