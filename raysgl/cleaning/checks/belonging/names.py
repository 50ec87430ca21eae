"""`--names`: asking an image-text model whether the doubtful images show what their category is called."""

from dataclasses import replace

import numpy as np

from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.belonging.judge import NO_CATEGORY, Verdicts
from raysgl.cleaning.checks.belonging.name_odds import CONTROLS, consult_names, spoken
from raysgl.cleaning.checks.findings import Note
from raysgl.cleaning.options import CheckOptions
from raysgl.compute.progress import Progress
from raysgl.compute.work import Task, result
from raysgl.data.backbone import Backbone
from raysgl.data.formats.listing import describe_files
from raysgl.errors import RaysglError, some_of
from raysgl.features import backbones
from raysgl.features.embedding import embed_dataset
from raysgl.features.text import embed_texts
from raysgl.numerics import unit_rows

PROMPTS = ("a photo of {}", "{}")  # averaged, unless --prompt is given


def names_model(options: CheckOptions) -> Backbone:
    return backbones.resolve(options.names_model, downloads=options.downloads)


def prompts_for(names: list[str], prompt: str | None) -> list[str]:
    """Each name's prompts lie together."""
    return [template.replace("{}", spoken(name)) for name in names for template in ([prompt] if prompt else PROMPTS)]


def with_names(
    inspection: Inspection, verdicts: Verdicts, names: list[str], labels: np.ndarray, positions: np.ndarray
) -> tuple[Verdicts, list[Note]]:
    """`labels` and `positions` are those of the judged rows."""
    if not inspection.has_files:
        raise RaysglError("--names looks at the images, and this DATA has only their features. Give the images.")
    model, asked = names_model(inspection.options), [*names, *CONTROLS]
    task = Task("names", embed_texts, (model, prompts_for(asked, inspection.options.prompt)), torch=True)
    ((_, outcome),) = inspection.pool.map([task])
    texts = result(outcome, "Reading the names")
    texts = unit_rows(texts.reshape(len(asked), -1, texts.shape[1]).mean(axis=1))

    with inspection.progress.bar("Names", len(labels), "images") as advance:

        def cosines_of(rows: np.ndarray) -> np.ndarray:
            cosines = _embedded(inspection, model, positions[rows]) @ texts.T
            advance(len(rows))
            return cosines

        named = consult_names(cosines_of, labels, verdicts.log_odds)

    is_named_otherwise = (named.best != NO_CATEGORY) & (named.best != labels)
    is_suggestion_refuted = named.trusted[verdicts.suggestion] & named.trusted[labels] & ~is_named_otherwise
    suggestion = np.where(is_suggestion_refuted, NO_CATEGORY, verdicts.suggestion)
    suggestion = np.where(is_named_otherwise & verdicts.is_misfiled, named.best, suggestion)
    is_misfiled = is_named_otherwise | (verdicts.is_misfiled & ~is_suggestion_refuted)
    notes = []
    if ignored := [name for name, trusted in zip(names, named.trusted, strict=True) if not trusted]:
        listing = some_of(map(repr, ignored), 8)
        message = (
            f"These names do not describe their images, and were not used: {listing}. Rename them, or try --prompt."
        )
        notes.append(Note("unused-names", message, ignored))
    return replace(verdicts, log_odds=named.log_odds, suggestion=suggestion, is_misfiled=is_misfiled), notes


def _embedded(inspection: Inspection, model: Backbone, positions: np.ndarray) -> np.ndarray:
    table = inspection.dataset.table.iloc[positions][["path", "category", "split"]]
    entries = list(describe_files(inspection.locations(positions)))
    table = table.assign(size=[entry.size for entry in entries], stamp=[entry.stamp for entry in entries])
    listed = replace(inspection.dataset, table=table, features=None, skipped=[])
    embedded = embed_dataset(
        listed,
        model.with_decoding(inspection.dataset.decoding),
        inspection.options.cache,
        inspection.pool,
        Progress(quiet=True),
    )
    if embedded.skipped:
        raise RaysglError("{}: {}, since it was embedded. Run this again.".format(*embedded.skipped[0]))
    return unit_rows(embedded.take(np.arange(len(positions))))
