"""Whether each image belongs where it is filed: `misfiled` and `off-topic`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from raysgl.cleaning.checks.base import Check, Inspection
from raysgl.cleaning.checks.belonging.category_notes import category_notes, frame_notes
from raysgl.cleaning.checks.belonging.judge import NO_CATEGORY, Verdicts, judge
from raysgl.cleaning.checks.belonging.names import with_names
from raysgl.cleaning.checks.belonging.rows import Rows
from raysgl.cleaning.checks.belonging.unasked import unasked_from
from raysgl.cleaning.checks.blank import BLANK, BlankCheck
from raysgl.cleaning.checks.copies.check import copies_and_look_alikes
from raysgl.cleaning.checks.findings import Findings, Judgement, Kind, Note, Report
from raysgl.compute.work import Shared, Task, result
from raysgl.features.backbones import short_name
from raysgl.numerics import EMBEDDING_WIDTH, blocks, robust_spread
from raysgl.sampling import rng_for
from raysgl.scoring.categories import ModelVerdicts
from raysgl.scoring.reasons import UNLIKE

MISFILED = Kind("misfiled", "It belongs in another category", "It looks like {related}.", removed=True)
OFF_TOPIC = Kind(
    "off-topic",
    "It belongs in no category",
    "It is unlike the rest of its category, and fits no other.",
    removed=True,
    reason=UNLIKE,
)
UNSURE_WHERE = "It looks more like other categories than its own, but which one is unsure."

MIN_IMAGES = 8
PER_FILING = 3.0  # log odds
ROWS_IN_A_TASK = 4000


class BelongingCheck(Check):
    """Every judged image gets one finding, whose score is the probability that it does not belong."""

    kinds = (MISFILED, OFF_TOPIC)

    def run(self, inspection: Inspection) -> Report:
        if inspection.dataset.annotations:  # the labels are the boxes'
            count = len(inspection.readable)
            return Report(judgement=Judgement(np.full(count, np.nan), np.full(count, "", object)))
        return _by_learning(inspection) if inspection.models is None else _by_saved_models(inspection)


def _findings(probability: np.ndarray, suggestion: np.ndarray, is_misfiled: np.ndarray | None = None) -> list[Findings]:
    judged = ~np.isnan(probability)
    is_misfiled = suggestion != "" if is_misfiled is None else is_misfiled
    misfiled, off_topic = np.flatnonzero(judged & is_misfiled), np.flatnonzero(judged & ~is_misfiled)
    details = np.where(suggestion[misfiled] == "", UNSURE_WHERE, "")
    return [
        Findings(MISFILED, misfiled, probability[misfiled], related=suggestion[misfiled], detail=details),
        Findings(OFF_TOPIC, off_topic, probability[off_topic]),
    ]


def _by_saved_models(inspection: Inspection) -> Report:
    models = inspection.models
    assert models is not None
    categories = inspection.readable["category"].to_numpy()
    threshold = inspection.threshold
    parts = blocks(np.arange(len(categories)), max(1, 2**22 // inspection.dataset.width))
    by_part = [models.verdicts(inspection.features(part), categories[part], threshold) for part in parts]
    verdicts = ModelVerdicts(*map(np.concatenate, zip(*by_part, strict=True)))
    judgement = Judgement(verdicts.score, verdicts.best, dict(models.index.unjudged))
    findings = _findings(verdicts.probability, verdicts.suggestion)
    return Report(findings, judgement=judgement)


@dataclass(frozen=True)
class _Judged:
    """The images that are judged. A group of copies counts once in each category, and blank images not at all."""

    members: dict[str, np.ndarray]  # by category, in random order
    stand_in: np.ndarray  # for each image, the one whose verdict it gets
    unjudged: dict[str, str]

    @classmethod
    def of(cls, inspection: Inspection) -> "_Judged":
        images = inspection.readable[["category", "content"]].assign(group=copies_and_look_alikes(inspection)[0])
        images["position"] = images.index
        representative_first = images.iloc[np.argsort(images["group"] != images["position"], kind="stable")]
        stand_in = representative_first.groupby(["category", "group"])["position"].transform("first").sort_index()
        is_blank = images["position"].isin(inspection.report_of(BlankCheck).images_of(BLANK))
        members, unjudged = {}, {}
        for name, positions in images[(stand_in == images["position"]) & ~is_blank].groupby("category").groups.items():
            if len(positions) >= MIN_IMAGES:
                members[str(name)] = rng_for(inspection.options.seed, name).permutation(positions.to_numpy())
            else:
                unjudged[str(name)] = (
                    f"not judged: too few images ({len(positions)} distinct, and {MIN_IMAGES} are needed)"
                )
        return cls(members, stand_in.to_numpy(), unjudged)

    def spread(self, values: np.ndarray, missing: Any) -> np.ndarray:
        """From a value for each member to one for each image."""
        everyone = np.full(len(self.stand_in), missing, dtype=values.dtype)
        everyone[np.concatenate(list(self.members.values()))] = values
        return everyone[self.stand_in]


def _by_learning(inspection: Inspection) -> Report:
    judged, options = _Judged.of(inspection), inspection.options
    no_names = np.full(len(judged.stand_in), "", object)
    if not judged.members:
        return Report(judgement=Judgement(np.full(len(no_names), np.nan), no_names, judged.unjudged))
    names, members = list(judged.members), list(judged.members.values())
    normalize = inspection.dataset.width >= EMBEDDING_WIDTH if options.normalize is None else options.normalize
    in_categories = f" in {len(names)} categories" if len(names) > 1 else ""
    inspection.progress.info(f"Judging: {sum(map(len, members))} images{in_categories}")
    copies, alike_sets = copies_and_look_alikes(inspection)
    rows = Rows.prepare(
        inspection.features, members, normalize=normalize, alike_sets=_with_enough_sets(alike_sets, copies, members)
    )
    verdicts = judge(rows, partial(_on_pool, inspection, rows))
    notes: list[Note] = []
    if options.names:
        verdicts, notes = with_names(inspection, verdicts, names, rows.labels, np.concatenate(members))
    verdicts = _with_filings(verdicts, copies[np.concatenate(members)])
    notes += frame_notes(inspection.readable)
    notes += category_notes(rows, verdicts, names, short_name(inspection.dataset.backbone))

    probability = expit(verdicts.log_odds.clip(-25, 25))
    shares = np.bincount(rows.labels, probability) / rows.sizes
    as_stored = _rounded(probability)
    judgement = Judgement(
        judged.spread(_z_scores(verdicts, rows), np.nan),
        no_names,
        judged.unjudged,
        dict(zip(names, shares.tolist(), strict=True)),
        unasked_from(as_stored, verdicts.accuracy),
    )
    findings = _findings(
        judged.spread(as_stored, np.nan),
        judged.spread(np.array([*names, ""], dtype=object)[verdicts.suggestion], ""),
        judged.spread(verdicts.is_misfiled, False),
    )
    return Report(findings, notes, judgement=judgement)


def _with_enough_sets(alike_sets: np.ndarray, copies: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """In a category of very few sets of look-alikes, those are all that an image can be compared with."""
    alike_sets = alike_sets.copy()
    for positions in members:
        if len(np.unique(alike_sets[positions])) < MIN_IMAGES:
            alike_sets[positions] = len(alike_sets) + copies[positions]
    return alike_sets


def _with_filings(verdicts: Verdicts, pictures: np.ndarray) -> Verdicts:
    """A picture that is filed under three categories or more is seldom of any: it is a placeholder, or a logo."""
    surplus = (np.bincount(pictures)[pictures] - 2).clip(0)
    log_odds = verdicts.log_odds + PER_FILING * surplus**1.5
    is_junk = (surplus > 0) & (pd.Series(log_odds).groupby(pictures).transform("min").to_numpy() >= 0)
    suggestion = np.where(is_junk, NO_CATEGORY, verdicts.suggestion)
    return replace(verdicts, log_odds=log_odds, suggestion=suggestion, is_misfiled=verdicts.is_misfiled & ~is_junk)


def _z_scores(verdicts: Verdicts, rows: Rows) -> np.ndarray:
    """The log odds, standardised within each category."""
    parts = [verdicts.log_odds[part] for part in rows.slices]
    return np.concatenate([(part - np.median(part)) / max(robust_spread(part), 0.1) for part in parts]).round(4)


def _rounded(probability: np.ndarray) -> np.ndarray:
    """Finely near 0 and 1, where coarser rounding would lose the order."""
    return np.where(np.abs(probability - 0.5) < 0.499, probability.round(6), probability.round(11))


def _on_pool(
    inspection: Inspection, rows: Rows, function: Callable[..., Any], arguments: Callable[[int], tuple[np.ndarray, ...]]
) -> list[Any]:
    """Small categories share a task."""
    batches = np.split(
        np.arange(rows.category_count), np.flatnonzero(np.diff(np.cumsum(rows.sizes) // ROWS_IN_A_TASK)) + 1
    )
    tasks = [
        Task(number, for_each, (function, Shared(partial(_all_arguments, arguments, batch))), rows.sizes[batch].sum())
        for number, batch in enumerate(batches)
    ]
    outcomes = dict(inspection.pool.map(tasks))
    return [part for number in sorted(outcomes) for part in result(outcomes[number], "Judging")]


def _all_arguments(
    arguments: Callable[[int], tuple[np.ndarray, ...]], categories: np.ndarray
) -> list[list[np.ndarray]]:
    return [[np.asarray(array) for array in arguments(category)] for category in categories]


def for_each(function: Callable[..., Any], arguments: list[list[np.ndarray]]) -> list[Any]:
    """A worker's task."""
    return [function(*arrays) for arrays in arguments]
