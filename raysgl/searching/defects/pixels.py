"""How well heat maps lie on the masks: AUC by pixel, and AUPRO (Bergmann et al., 2021). Both add up over pictures."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from raysgl.data.pixels import masks

SIDE = 256  # at most: masks and maps are compared at this size
BINS, LOWEST, HIGHEST = 4000, -20.0, 30.0  # of the heat
MOST_FALSE_POSITIVES = 0.3  # AUPRO's curve ends here


def compared_size(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, SIDE / (size[0] * size[1]) ** 0.5)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def read_mask(locations: Sequence[str], size: tuple[int, int]) -> np.ndarray:
    """Whatever is not black in any of them, at this size. A defect too small for that still marks a pixel."""
    mask = np.zeros(size[::-1], dtype=bool)
    for location in locations:
        is_marked = masks.read_mask(location)
        shares = np.asarray(Image.fromarray(is_marked.astype(np.float32)).resize(size, Image.Resampling.BOX))
        mask |= (shares > 0) & (shares >= min(0.5, shares.max()))
    return mask


def histograms(heat: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(3, BINS): of good pixels, of defective ones, and of those again with a weight of 1 for each region."""
    bins = ((heat - LOWEST) * (BINS / (HIGHEST - LOWEST))).clip(0, BINS - 1).astype(int)
    regions = ndimage.label(mask, np.ones((3, 3)))[0][mask]
    weights = 1 / np.bincount(regions)[regions] if len(regions) else None
    counts = [np.bincount(bins[~mask], None, BINS), np.bincount(bins[mask], None, BINS)]
    return np.stack([*counts, np.bincount(bins[mask], weights, BINS)]).astype(float)


def by_pixel(totals: np.ndarray) -> dict[str, float]:
    """From the sum of some pictures' `histograms`. Without any defective pixel, there is nothing to give."""
    if not totals.sum(axis=1).all():
        return {}
    above = np.pad(totals[:, ::-1].cumsum(axis=1), [(0, 0), (1, 0)])
    false_positives, true_positives, overlaps = above / above[:, -1:]
    is_early = false_positives < MOST_FALSE_POSITIVES
    last = np.interp(MOST_FALSE_POSITIVES, false_positives, overlaps)
    area = np.trapezoid([*overlaps[is_early], last], [*false_positives[is_early], MOST_FALSE_POSITIVES])
    return {
        "pixel_auc": float(np.trapezoid(true_positives, false_positives)),
        "aupro": float(area / MOST_FALSE_POSITIVES),
    }
