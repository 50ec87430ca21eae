"""Augmented versions of one picture, which Roboflow names after it. Their pixels may have little in common."""

import re

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Inspection
from raysgl.numerics import blocks, unit_rows

AUGMENTED = re.compile(r"([^/]+)\.rf\.[0-9a-f]{32}\.\w+$")
UNRELATED = 0.5  # two uploads may share a name, so siblings must be nearer than this share of random pairs


def sibling_pairs(inspection: Inspection, split_order: pd.Series) -> np.ndarray:
    """Each picture with the first of its siblings, which is in their earliest split."""
    sources = inspection.readable["path"].str.extract(AUGMENTED, expand=False).dropna()
    sources = sources.loc[split_order[sources.index].sort_values(kind="stable").index]
    firsts = sources.index.to_series().groupby(sources).transform("first")
    pairs = np.column_stack([firsts.index, firsts])[firsts.index != firsts]
    if not len(pairs):
        return pairs.astype(int)
    random = np.random.default_rng(0).integers(len(inspection.readable), size=(1000, 2))
    unrelated = random[sources.reindex(random[:, 0]).to_numpy() != sources.reindex(random[:, 1]).to_numpy()]
    least = np.quantile(_cosines(inspection, unrelated), UNRELATED) if len(unrelated) else -1
    return pairs[_cosines(inspection, pairs) > least]


def _cosines(inspection: Inspection, pairs: np.ndarray) -> np.ndarray:
    sides = ([unit_rows(inspection.features(side)) for side in part.T] for part in blocks(pairs))
    return np.concatenate([(first * second).sum(axis=1) for first, second in sides])
