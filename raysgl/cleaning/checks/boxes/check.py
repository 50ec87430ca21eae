"""The check of an object-detection dataset's boxes."""

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Check, Inspection
from raysgl.cleaning.checks.boxes import classes, objects, odds
from raysgl.cleaning.checks.boxes.doubles import find_doubles
from raysgl.cleaning.checks.boxes.kinds import BAD_BOX, BOX_KINDS, DOUBLE_BOX, EMPTY_BOX, MISSING_BOX, WRONG_CLASS
from raysgl.cleaning.checks.boxes.table import Boxes, as_items, in_shares
from raysgl.cleaning.checks.copies.check import copies_and_look_alikes
from raysgl.cleaning.checks.findings import Findings, Note, Report
from raysgl.data.items import box_vectors
from raysgl.errors import RaysglError, some_of
from raysgl.sampling import rng_for

LEAST_UNBOXED, UNBOXED_PEAK = 20, 0.2  # objects, and the peak from which they are counted
DIGITS = 6


class BoxCheck(Check):
    kinds = BOX_KINDS

    def run(self, inspection: Inspection) -> Report:
        if inspection.dataset.annotations is None:
            return Report()
        boxes = Boxes.of(inspection)
        sound, first = boxes.sound, len(inspection.images)
        positions = first + sound.index.to_numpy()
        labels, names = pd.factorize(sound["category"], sort=True)
        sets = _sets(inspection, sound)
        bad = boxes.table[boxes.table["problem"] != ""]
        report = Report([Findings(BAD_BOX, first + bad.index.to_numpy(), detail=bad["problem"].to_numpy())])

        table, tokens = boxes.table, None
        if obstacle := _obstacle(boxes, sets):
            report.notes.append(Note("not-checked", f"Not checked: missing and empty boxes. {obstacle}"))
        else:
            sightings = objects.look_for_objects(inspection, boxes, labels, sets)
            proposals = sightings.proposals.assign(category=names[sightings.proposals["label"]])
            missing = odds.missing_probability(sightings, labels).round(DIGITS)
            report.findings += [
                Findings(MISSING_BOX, first + len(table) + np.arange(len(proposals)), missing),
                Findings(EMPTY_BOX, positions, odds.empty_probability(sightings, labels).round(DIGITS)),
            ]
            report.notes += _unboxed_notes(proposals, sound)
            table, tokens = pd.concat([table, proposals], ignore_index=True), sightings.tokens

        if len(sound):
            features = classes.described(box_vectors(sound), tokens, in_shares(sound))
            rng = rng_for(inspection.options.seed, "classes")
            verdicts = classes.judge_classes(features, labels, sets[sound["picture"]], rng)
            is_judged = ~np.isnan(verdicts.probability)
            scores, others = verdicts.probability[is_judged].round(DIGITS), names[verdicts.alternative[is_judged]]
            doubles = first + find_doubles(sound, pd.Series(verdicts.probability, sound.index))
            report.findings += [
                Findings(WRONG_CLASS, positions[is_judged], scores, related=others.to_numpy()),
                Findings(DOUBLE_BOX, doubles["spare"].to_numpy(), other=doubles["other"].to_numpy()),
            ]
            report.notes += _unjudged_notes(sound["category"][~is_judged]) if len(names) > 1 else []
        report.boxes, report.sizes = as_items(table, inspection.readable), boxes.sizes
        return report


def _sets(inspection: Inspection, boxes: pd.DataFrame) -> np.ndarray:
    """For each picture, a number that it shares with those that must not vouch for it.

    If nearly all are frames of one scene, those are all that a picture can be compared with.
    """
    copies, alike_sets = copies_and_look_alikes(inspection)
    shares = pd.Series(alike_sets[boxes["picture"].unique()]).value_counts(normalize=True)
    return alike_sets if len(shares) >= objects.LEAST_SETS and shares.max() <= 0.5 else copies


def _obstacle(boxes: Boxes, sets: np.ndarray) -> str:
    if len(np.unique(sets[boxes.sound["picture"]])) < objects.LEAST_SETS:
        return f"That takes {objects.LEAST_SETS} distinct pictures with boxes."
    try:
        boxes.eyes.token_backbone()
    except RaysglError as error:
        return str(error)
    return ""


def _unboxed_notes(proposals: pd.DataFrame, boxes: pd.DataFrame) -> list[Note]:
    """Where most objects have no box, the networks learn that they are unlikely to have one, so low peaks count."""
    unboxed = proposals["category"][proposals["peak"] >= UNBOXED_PEAK].value_counts()
    boxed = boxes["category"].value_counts()
    return [
        Note(
            "mostly-unboxed",
            f"{name!r} seems to be mostly unboxed: it has {boxed[name]} boxes, and about {count} more objects look "
            "like them. Only the plainest are raised. If all should have a box, label the class again.",
            [str(name)],
        )
        for name, count in unboxed.items()
        if count >= max(LEAST_UNBOXED, boxed[name])
    ]


def _unjudged_notes(categories: pd.Series) -> list[Note]:
    names = sorted(categories.unique())
    message = (
        f"Not checked: whether the boxes of {some_of(map(repr, names), 8)} show another class. "
        f"That takes two classes with {classes.LEAST_BOXES} boxes in {classes.LEAST_SETS} distinct pictures."
    )
    return [Note("not-checked", message, names)] if names else []
