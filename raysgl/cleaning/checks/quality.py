"""Poor pictures, for this dataset: `dark`, `bright`, `blurry` and `tiny`."""

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Check, Inspection
from raysgl.cleaning.checks.blank import BLANK, BlankCheck
from raysgl.cleaning.checks.findings import Findings, Kind, Report
from raysgl.data.pixels.measures import Quality
from raysgl.numerics import blocks

DARK = Kind("dark", "Far darker than the dataset's pictures", "Even its brightest part is dark.")
BRIGHT = Kind("bright", "Far brighter than the dataset's pictures", "It is washed out or overexposed.")
BLURRY = Kind("blurry", "Far less sharp than the dataset's pictures", "No part of it is sharp.")
TINY = Kind("tiny", "Far smaller than the dataset's pictures", "It has few pixels.")

# A picture is poor at this share of the dataset's median, or below.
DARK_SHARE = 0.36  # of its brightest level
BRIGHT_SHARE = 0.42  # of the gap from its darkest level to white
BLURRY_SHARE = 0.45  # of its sharpness
TINY_SHARE = 0.4  # of its side
ENOUGH_SIDE = 128  # no larger picture is tiny
SOFT = -3.0  # in a dataset with less sharpness, as of enlarged thumbnails, its differences are rounding
PALE = 30  # grey levels
BURNT, USUAL_BURNT = 0.45, 0.15  # a share of white that is too much, unless its category has such pictures


class QualityCheck(Check):
    kinds = (DARK, BRIGHT, BLURRY, TINY)

    def run(self, inspection: Inspection) -> Report:
        if not inspection.has_measures:
            return Report()
        images = inspection.readable
        parts = blocks(np.arange(len(images)), 2**15)
        quality = Quality.of(np.concatenate([inspection.measures(part)[:, -Quality.SIZE :] for part in parts]))
        side = np.sqrt(images["pixels"].to_numpy())
        shortfalls = {
            DARK: _shortfall(quality.brightest, DARK_SHARE),
            BRIGHT: np.maximum(
                _shortfall(255 - quality.darkest, BRIGHT_SHARE), _too_burnt(quality, images["category"])
            ),
            BLURRY: _shortfall(2**quality.sharpness, BLURRY_SHARE),
            TINY: _shortfall(side, TINY_SHARE) * (side < ENOUGH_SIDE),
        }
        shortfalls[BLURRY] *= (shortfalls[DARK] <= 0) & (shortfalls[BRIGHT] <= 0)  # they have lost their detail anyway
        shortfalls[BLURRY] *= np.median(quality.sharpness) > SOFT
        is_blank = images.index.isin(inspection.report_of(BlankCheck).images_of(BLANK))
        for kind in (DARK, BRIGHT, BLURRY):
            shortfalls[kind] *= images["frames"].to_numpy() == 1  # only the first was measured
        poor = {kind: np.flatnonzero((shortfall > 0) & ~is_blank) for kind, shortfall in shortfalls.items()}
        return Report([Findings(kind, poor[kind], (0.5 + shortfalls[kind][poor[kind]] / 2).round(3)) for kind in poor])


def _shortfall(values: np.ndarray, share: float) -> np.ndarray:
    """Above 0 for a poor picture, and 1 for the poorest that there can be."""
    return 1 - values.astype(float) / max(share * float(np.median(values)), 1e-9)


def _too_burnt(quality: Quality, categories: pd.Series) -> np.ndarray:
    """Objects on a white ground are as they are meant to be."""
    usual = pd.Series(quality.burnt).groupby(categories).transform("quantile", 0.85).to_numpy()
    is_pale = quality.darkest > np.median(quality.darkest) + PALE
    return np.where((usual < USUAL_BURNT) & is_pale, (quality.burnt - BURNT) / (1 - BURNT), 0)
