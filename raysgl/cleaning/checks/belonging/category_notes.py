"""Findings about whole categories, each with what to do."""

import numpy as np
import pandas as pd
from scipy.special import expit

from raysgl.cleaning.checks.belonging.categories import WEAK, smaller_group
from raysgl.cleaning.checks.belonging.judge import Verdicts
from raysgl.cleaning.checks.belonging.rows import Rows
from raysgl.cleaning.checks.findings import Note

MOSTLY_WRONG = 0.2  # estimated; so much junk passes for normal, and about twice as much may be there
MOST_NOTES = 10  # of a kind


def category_notes(rows: Rows, verdicts: Verdicts, names: list[str], backbone: str) -> list[Note]:
    wrong = np.bincount(rows.labels, expit(verdicts.log_odds)) / rows.sizes
    worst = [number for number in np.argsort(-wrong, kind="stable") if wrong[number] >= MOSTLY_WRONG]
    mixed = [(name, share) for number, name in enumerate(names) if (share := smaller_group(rows, number))]
    return [
        *([_alone()] if len(names) == 1 else []),
        *(_alike(names[one], names[other]) for one, other in verdicts.alike[:MOST_NOTES]),
        *(_mostly_wrong(names[number], wrong[number]) for number in worst[:MOST_NOTES]),
        *(_mixed(name, share) for name, share in mixed[:MOST_NOTES]),
        *([_weak(verdicts.accuracy, backbone)] if verdicts.accuracy is not None and verdicts.accuracy < WEAK else []),
    ]


def frame_notes(images: pd.DataFrame) -> list[Note]:
    paths = images["path"][images["frames"] > 1]
    if paths.empty:
        return []
    message = (
        f"{len(paths)} files have several frames or pages, such as {paths.iloc[0]}. Only the first is seen, "
        "so none of them is removed unless you reject it."
    )
    return [Note("frames", message)]


def _alone() -> Note:
    message = "With one category there is nothing to compare with. Trust the order more than the flags, or add --names."
    return Note("alone", message)


def _alike(one: str, other: str) -> Note:
    message = (
        f"{one!r} and {other!r} cannot be told apart, so no image is flagged for being in the wrong one of them. "
        "Merge them if they mean the same; else try a stronger --backbone."
    )
    return Note("alike", message, [one, other])


def _mostly_wrong(name: str, share: float) -> Note:
    message = f"{share:.0%} of {name!r} seems wrong, and more may be hidden. Review all of it, or collect it again."
    return Note("mostly-wrong", message, [name])


def _mixed(name: str, share: float) -> Note:
    message = (
        f"{name!r} is two groups of pictures with little in common, the smaller {share:.0%} of it. "
        "If one is wrong, add --names or review it; if both are right, nothing is needed."
    )
    return Note("mixed", message, [name])


def _weak(accuracy: float, backbone: str) -> Note:
    features = "These features tell" if backbone == "none" else f"The backbone {backbone} tells"
    stronger = "dinov2-base" if backbone == "dinov2-small" else "dinov2-small"
    message = (
        f"{features} the categories apart only {accuracy:.0%} of the time, so fewer images are flagged. "
        f"Try --backbone {stronger}."
    )
    return Note("weak-backbone", message)
