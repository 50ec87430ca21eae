"""The check of an object-detection dataset's boxes."""

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Check, Inspection
from raysgl.cleaning.checks.boxes import classes, objects
from raysgl.cleaning.checks.boxes.doubles import find_doubles
from raysgl.cleaning.checks.boxes.empty import empty_probability
from raysgl.cleaning.checks.boxes.geometry import overlaps
from raysgl.cleaning.checks.boxes.kinds import BAD_BOX, BOX_KINDS, DOUBLE_BOX, EMPTY_BOX, MISSING_BOX, WRONG_CLASS
from raysgl.cleaning.checks.boxes.table import Boxes, as_items, in_shares
from raysgl.cleaning.checks.copies.check import copies_and_look_alikes
from raysgl.cleaning.checks.findings import Findings, Note, Report
from raysgl.data.annotations import CORNERS, Outline
from raysgl.data.items import box_vectors
from raysgl.errors import RaysglError, some_of
from raysgl.sampling import rng_for

UNBOXED_PEAK = 0.3  # from here on, a proposal counts as an object. That misses about half of them
LEAST_UNBOXED, UNBOXED_SHARE = 20, 0.35  # of such proposals, and their share of the class's boxes
LIKELY_WRONG, ON_THE_BOX = 0.3, 0.3  # a probability, and an intersection over union
DIGITS = 6


class BoxCheck(Check):
    kinds = BOX_KINDS

    def run(self, inspection: Inspection) -> Report:
        if inspection.dataset.annotations is None:
            return Report()
        boxes = Boxes.of(inspection)
        sets = _fold_groups(inspection, boxes.valid)
        why_not = _why_undetectable(boxes, sets)
        labels, names = pd.factorize(boxes.valid["category"], sort=True)
        found = None if why_not else objects.detect_objects(inspection, boxes, labels, sets)
        rng = rng_for(inspection.options.seed, "classes")
        valid = _with_class_verdicts(boxes.valid, labels, names, found, sets, rng)

        bad, judged = boxes.table[boxes.table["problem"] != ""], valid[valid["wrong_probability"].notna()]
        doubles = find_doubles(valid, valid["wrong_probability"], _outlines(inspection, valid))
        first, table = len(inspection.images), boxes.table  # a box's position is `first` more than its row in `table`
        findings = [
            Findings(BAD_BOX, first + bad.index, detail=bad["problem"].to_numpy()),
            Findings(
                WRONG_CLASS,
                first + judged.index,
                judged["wrong_probability"].to_numpy(),
                judged["alternative"].to_numpy(),
            ),
            Findings(DOUBLE_BOX, first + doubles["spare"].to_numpy(), other=first + doubles["other"].to_numpy()),
        ]
        notes = _unjudged_notes(valid["category"][valid["wrong_probability"].isna()]) if len(names) > 1 else []
        notes += _contradiction_notes(boxes, inspection.readable["path"])
        if found is None:
            notes.append(Note("not-checked", f"Not checked: missing and empty boxes. {why_not}"))
        else:
            emptiness = empty_probability(found, labels, sets[valid["picture"]])
            findings.append(Findings(EMPTY_BOX, first + valid.index, emptiness.round(DIGITS)))
        if found and found.proposals is None:
            notes.append(Note("not-checked", "Not checked: missing boxes. Too few objects are recognised."))
        elif found and found.proposals is not None:
            proposals = _without_mislabelled(found.proposals.assign(category=names[found.proposals["label"]]), valid)
            proposals = proposals[~proposals["picture"].isin(list(boxes.contradictions))]
            places = first + len(table) + np.arange(len(proposals))
            findings.append(Findings(MISSING_BOX, places, proposals["probability"].to_numpy().round(DIGITS)))
            notes += _unboxed_notes(proposals, valid)
            table = pd.concat([table, proposals], ignore_index=True)
        return Report(findings, notes, boxes=as_items(table, inspection.readable), sizes=boxes.sizes)


def _with_class_verdicts(
    boxes: pd.DataFrame,
    labels: np.ndarray,
    names: pd.Index,
    found: objects.Objects | None,
    sets: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """`wrong_probability` is the probability that the class is wrong, and `alternative` the likeliest other."""
    if boxes.empty:
        return boxes.assign(wrong_probability=np.nan, alternative="")
    features = classes.box_features(box_vectors(boxes), found.tokens if found else None, in_shares(boxes))
    repeats = boxes.groupby(["picture", "category", *CORNERS], sort=False).ngroup().to_numpy()  # judged once
    first = np.unique(repeats, return_index=True)[1]
    verdicts = classes.judge_classes(features[first], labels[first], sets[boxes["picture"]][first], rng)
    probability, alternative = verdicts.probability[repeats], verdicts.alternative[repeats]
    return boxes.assign(wrong_probability=probability.round(DIGITS), alternative=names[alternative])


def _outlines(inspection: Inspection, boxes: pd.DataFrame) -> dict[int, Outline]:
    """By the index of `boxes`, for those that have one."""
    assert inspection.dataset.annotations is not None
    outlines, paths = inspection.dataset.annotations.outlines, inspection.readable["path"].to_numpy()
    keys = zip(paths[boxes["picture"]], boxes["box"], strict=True)
    return {row: outlines[key] for row, key in zip(boxes.index, keys, strict=True) if key in outlines}


def _contradiction_notes(boxes: Boxes, paths: pd.Series) -> list[Note]:
    whys = pd.Series(boxes.contradictions, dtype=str)
    return [
        Note("contradiction", f"Not checked: the boxes of {some_of(paths.iloc[own.index], 3)}, since {why}.")
        for why, own in whys.groupby(whys)
    ]


def _without_mislabelled(proposals: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """An object whose box has the wrong class needs no second one."""
    suspected = boxes[boxes["wrong_probability"] >= LIKELY_WRONG]
    explained = []
    for (picture, name), own in suspected.groupby(["picture", "alternative"]):
        near = proposals[(proposals["picture"] == picture) & (proposals["category"] == name)]
        shares = overlaps(near[CORNERS].to_numpy(), own[CORNERS].to_numpy())
        explained += near.index[shares.max(axis=1) > ON_THE_BOX].tolist()
    return proposals.drop(explained)


def _fold_groups(inspection: Inspection, boxes: pd.DataFrame) -> np.ndarray:
    """For each picture, a number that it shares with those that must not vouch for it.

    If nearly all are frames of one scene, those are all that a picture can be compared with.
    """
    copies, alike_sets = copies_and_look_alikes(inspection)
    shares = pd.Series(alike_sets[boxes["picture"].unique()]).value_counts(normalize=True)
    return alike_sets if len(shares) >= objects.LEAST_SETS and shares.max() <= 0.5 else copies


def _why_undetectable(boxes: Boxes, sets: np.ndarray) -> str:
    if len(np.unique(sets[boxes.valid["picture"]])) < objects.LEAST_SETS:
        return f"That takes {objects.LEAST_SETS} distinct pictures with boxes."
    try:
        boxes.embedder.token_backbone()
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
            f"{name!r} seems to be largely unboxed: it has {boxed[name]} boxes, and some {count} more objects look "
            "like them. Only the plainest are raised. If all should have a box, label the class again.",
            [str(name)],
        )
        for name, count in unboxed.items()
        if count >= max(LEAST_UNBOXED, UNBOXED_SHARE * boxed[name])
    ]


def _unjudged_notes(categories: pd.Series) -> list[Note]:
    names = sorted(categories.unique())
    message = (
        f"Not checked: whether the boxes of {some_of(map(repr, names), 8)} show another class. "
        f"That takes two classes with {classes.LEAST_BOXES} boxes in {classes.LEAST_SETS} distinct pictures."
    )
    return [Note("not-checked", message, names)] if names else []
