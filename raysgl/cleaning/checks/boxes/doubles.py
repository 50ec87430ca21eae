"""Two boxes on one object."""

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.boxes.geometry import overlaps
from raysgl.data.annotations import CORNERS

OF_ONE_CLASS, OF_TWO_CLASSES = 0.8, 0.9  # intersection over union
USUAL_COUNT, USUAL_SHARE = 8, 0.3  # two classes that share so many of their boxes are meant to


def find_doubles(boxes: pd.DataFrame, wrong_probability: pd.Series) -> pd.DataFrame:
    """`spare` and `other`, by the index of `boxes`. Of two classes the more doubtful is spare, and else the later."""
    ordered = boxes.loc[wrong_probability.reindex(boxes.index).fillna(0).round(1).sort_values(kind="stable").index]
    corners, classes = ordered[CORNERS].to_numpy(), ordered["category"].to_numpy()
    found: list[tuple[int, int]] = []
    for rows in ordered.groupby("picture").indices.values():
        least = np.where(classes[rows, None] == classes[rows], OF_ONE_CLASS, OF_TWO_CLASSES)
        later, earlier = np.nonzero(np.tril(overlaps(corners[rows], corners[rows]) >= least, -1))
        found += zip(rows[later], rows[earlier], strict=True)
    spare, other = np.array(found, dtype=np.int64).reshape(-1, 2).T
    pairs = pd.DataFrame({"spare": ordered.index[spare], "other": ordered.index[other]})
    first, second = np.sort(np.column_stack([classes[spare], classes[other]]), axis=1).T
    counts, sizes = pairs.groupby([first, second])["spare"].transform("size"), boxes["category"].value_counts()
    smaller = np.minimum(sizes[first].to_numpy(), sizes[second].to_numpy())
    is_usual = (first != second) & (counts >= USUAL_COUNT) & (counts >= USUAL_SHARE * smaller)
    return pairs[~is_usual].drop_duplicates("spare")
