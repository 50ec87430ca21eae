"""Two boxes on one object."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.boxes.geometry import areas, intersections, overlaps
from raysgl.data.annotations import CORNERS, Outline

OF_ONE_CLASS, OF_TWO_CLASSES = 0.8, 0.9  # intersection over union
WITHIN, LARGE_PART = 0.85, 0.15  # of a box's area that lies in another; and of that one's, which it fills
USUAL_COUNT, USUAL_SHARE = 8, 0.15  # two classes of which so many boxes lie within each other are meant to


def find_doubles(boxes: pd.DataFrame, wrong_probability: pd.Series, outlines: Mapping[int, Outline]) -> pd.DataFrame:
    """`spare` and `other`, by the index of `boxes`. Of two classes the more doubtful is spare, and else the later.

    A vest is worn by a person, so in a close-up their boxes are one. That shows in how often one lies in the other.
    """
    ordered = boxes.loc[wrong_probability.reindex(boxes.index).fillna(0).round(1).sort_values(kind="stable").index]
    corners, classes = ordered[CORNERS].to_numpy(), ordered["category"].to_numpy()
    found: list[tuple[int, int]] = []
    nested: Counter[frozenset[str]] = Counter()
    for rows in ordered.groupby("picture").indices.values():
        own, is_one_class = corners[rows], classes[rows, None] == classes[rows]
        shares = overlaps(own, own)
        is_double = np.tril(shares >= np.where(is_one_class, OF_ONE_CLASS, OF_TWO_CLASSES), -1)
        later = np.flatnonzero(is_double.any(axis=1))
        found += zip(rows[later], rows[is_double[later].argmax(axis=1)], strict=True)
        is_within = intersections(own, own) >= WITHIN * np.minimum.outer(areas(own), areas(own))
        pairs = np.argwhere(np.tril(is_within & (shares >= LARGE_PART) & ~is_one_class))
        nested.update(map(frozenset, classes[rows[pairs]]))

    sizes = boxes["category"].value_counts()
    usual = {pair for pair, count in nested.items() if count >= max(USUAL_COUNT, USUAL_SHARE * sizes[list(pair)].min())}
    doubles = [ordered.index[list(pair)].tolist() for pair in found if frozenset(classes[list(pair)]) not in usual]
    doubles = [pair for pair in doubles if not _only_cross(*map(outlines.get, pair))]
    return pd.DataFrame(doubles, columns=["spare", "other"], dtype=np.int64)


def _only_cross(one: Outline | None, other: Outline | None) -> bool:
    """Whether two turned boxes, or polygons, share little but the box around them."""
    if one is None or other is None:
        return False
    import cv2

    hulls = [
        cv2.convexHull(np.array(outline, np.float32) * (1000 / np.abs([*one, *other]).max()).astype(np.float32))
        for outline in (one, other)
    ]
    shared = cv2.intersectConvexConvex(*hulls)[0]
    return shared < 0.5 * (sum(map(cv2.contourArea, hulls)) - shared)
