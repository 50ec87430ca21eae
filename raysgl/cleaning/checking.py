"""The evidence of a `clean`: what its RUN has stored if that still holds, and else the checks' own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from raysgl.cleaning.against import Reference, about_the_batch, joined
from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.evidence import Evidence, gather, read_evidence
from raysgl.cleaning.decisions.following import new_images
from raysgl.cleaning.options import CheckOptions
from raysgl.data.dataset import Dataset
from raysgl.data.items import PICTURE_DIGITS, is_proposal
from raysgl.numerics import blocks
from raysgl.runs.files import EVIDENCE
from raysgl.runs.folder import RunFolder
from raysgl.runs.matrix import FEATURES, MEASURES, write_matrix
from raysgl.runs.session import Session
from raysgl.sampling import digest

CHECKS_VERSION = 3  # whatever changes a finding needs a new number


def evidence_for(
    session: Session, dataset: Dataset, options: CheckOptions, categories: list[str], reference: Reference | None
) -> Evidence:
    run, basis = session.run, _basis(session.run, dataset, options, reference)
    stored = read_evidence(run) if run.had(EVIDENCE) else None
    if stored and stored.basis == basis and not stored.failures:
        return stored if reference else replace(stored, categories=categories)
    with session.open_cache() as cache:
        inspection = Inspection(dataset, session.pool, options, session.progress, run, earlier=run, cache=cache)
        evidence = _checked(inspection, categories, reference)
    if stored:
        evidence.items["new"] = new_images(evidence.items, stored.items) & ~_proposed_anew(evidence.items, stored.items)
    return replace(evidence, basis=basis)


def _basis(run: RunFolder, dataset: Dataset, options: CheckOptions, reference: Reference | None) -> str:
    data = [run.marker.started_with.get(key) for key in ("data_content", "data_features")]
    broken = [(image.path, image.content) for image in dataset.broken if image.content]
    naming = [options.prompt, options.names_model] if options.names else None
    against = reference.dataset.fingerprint() if reference else None
    return digest(CHECKS_VERSION, data, broken, naming, against)


def _checked(inspection: Inspection, categories: list[str], reference: Reference | None) -> Evidence:
    if reference is None:
        return gather(inspection, categories)
    inspection = replace(
        inspection, dataset=joined(inspection.dataset, reference.dataset), run=None, earlier=reference.run
    )
    evidence = gather(inspection, sorted({*categories, *reference.dataset.category_names()}))
    return about_the_batch(evidence, len(reference.dataset.table))


def write_rows(run: RunFolder, dataset: Dataset) -> None:
    """For the review and the models to learn from, and for other batches to be judged against."""
    rows = dataset.table.index.to_numpy()
    fits_half = all(np.abs(chunk).max() < 6e4 and np.abs(chunk).mean() > 1e-3 for chunk in dataset.chunks())
    write_matrix(run, FEATURES, dataset.chunks(), (len(rows), dataset.width), "<f2" if fits_half else "<f4")
    signatures = np.empty((rows.max() + 1, 0)) if dataset.signatures is None else dataset.signatures
    write_matrix(run, MEASURES, (signatures[part] for part in blocks(rows)), (len(rows), signatures.shape[1]), "|u1")


def _proposed_anew(items: pd.DataFrame, earlier: pd.DataFrame) -> np.ndarray:
    """Each `clean` draws its proposals a little otherwise. In a known picture, that makes none of them new."""
    return (
        is_proposal(items)
        & items["content"].str[:PICTURE_DIGITS].isin(earlier["content"].str[:PICTURE_DIGITS]).to_numpy()
    )
