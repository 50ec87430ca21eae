"""The flawed regions of a map."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from raysgl.detectors.defects import Inspected
from raysgl.scoring.heatmaps import heat_at

DEPTH = 0.3  # a region reaches this far down from its peak, towards the map's median. See `benchmarks/verdicts.py`
FINER, LONGEST = 4, 768  # regions are drawn on a grid that is this much finer than the patches, and at most so long
MOST_PEAKS = 40
_AROUND = np.ones((3, 3))


class FlawedRegion(NamedTuple):
    """In pixels of the upright original."""

    left: int
    top: int
    right: int
    bottom: int
    area: int
    score: float  # of its peak


class Outlines(NamedTuple):
    regions: list[FlawedRegion]  # the worst first, whether or not they reach a threshold
    level: float  # at which the worst is drawn. Others that reach it are taken for parts of the same flaw
    labels: np.ndarray  # on the finer grid: each region's position in the list, from 1


def outlines_of(inspected: Inspected, box: tuple[int, int, int, int]) -> Outlines:
    """`box` is the part of the original that the map covers. Each peak is drawn at its own height."""
    finer = min(FINER, max(1, LONGEST // max(inspected.heat.shape)))
    heat = heat_at(inspected, np.multiply(inspected.heat.shape, finer))
    ground = float(np.median(heat))
    first_level = float(heat.max() - DEPTH * (heat.max() - ground))
    rows, columns = np.nonzero(heat == ndimage.maximum_filter(heat, finer + 1))
    order = np.argsort(-heat[rows, columns], kind="stable")[:MOST_PEAKS]

    labels, regions = np.zeros(heat.shape, np.int32), []
    for place in zip(rows[order], columns[order], strict=True):
        peak = float(heat[place])
        if labels[place]:
            continue
        level = first_level if peak >= first_level else peak - DEPTH * abs(peak - ground)
        parts = ndimage.label(heat >= min(level, peak), _AROUND)[0]
        own = parts == parts[place]
        if not labels[own].any():  # else it is the shoulder of a higher one
            regions.append(_region(own, peak, box))
            labels[own] = len(regions)
    return Outlines(regions, first_level, labels)


def counted(regions: list[FlawedRegion], level: float, threshold: float, min_area: int) -> list[FlawedRegion]:
    """Those of a verdict. There are none unless one is both large enough and high enough."""
    large = [region for region in regions if region.area >= min_area]
    if not large or large[0].score < threshold:
        return []
    return [region for region in large if region.score >= min(level, threshold)]


def _region(is_within: np.ndarray, peak: float, box: tuple[int, int, int, int]) -> FlawedRegion:
    left, top, right, bottom = box
    cell_height, cell_width = (bottom - top) / is_within.shape[0], (right - left) / is_within.shape[1]
    ((rows, columns),) = ndimage.find_objects(is_within.astype(np.int8))
    return FlawedRegion(
        left + int(columns.start * cell_width),
        top + int(rows.start * cell_height),
        min(right, left + int(np.ceil(columns.stop * cell_width))),
        min(bottom, top + int(np.ceil(rows.stop * cell_height))),
        max(1, round(is_within.sum() * cell_width * cell_height)),
        peak,
    )
