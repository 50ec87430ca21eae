"""Pictures of one colour, or nearly. Signatures propose them, and the pixels decide."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from raysgl.cleaning.checks.base import Check, Inspection
from raysgl.cleaning.checks.findings import Findings, Kind, Note, Report
from raysgl.compute.work import Task, result, task_parts
from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding
from raysgl.numerics import blocks

BLANK = Kind("blank", "One colour, or nearly", "It is all one colour.", removed=True)

SIDE = 64  # at this size sensor noise has averaged out, and a line of text has not
TOLERANCE = 4  # of 255, from the median
USUAL_SHARE, USUAL_COUNT = 0.9, 8  # a category this flat is meant to be so, as one of colour swatches is
SECONDS = 0.005  # for a picture, on one core


class BlankCheck(Check):
    kinds = (BLANK,)

    def run(self, inspection: Inspection) -> Report:
        blank = _verified(inspection, _flat_signatures(inspection))
        categories = inspection.readable["category"]
        sizes = categories.value_counts()
        shares = categories.iloc[blank].value_counts() / sizes
        flat = sorted(shares.index[(shares >= USUAL_SHARE) & (sizes.reindex(shares.index) >= USUAL_COUNT)])
        notes = [
            Note("flat", f"Nearly every image of {name!r} is one colour, so none there is called blank.", [name])
            for name in flat
        ]
        return Report([Findings(BLANK, blank[~categories.iloc[blank].isin(flat).to_numpy()])], notes)


def _flat_signatures(inspection: Inspection) -> np.ndarray:
    signatures = inspection.dataset.signatures
    if signatures is None:
        return np.empty(0, dtype=int)
    parts = blocks(inspection.dataset.table.index.to_numpy(), 2**16)
    ranges = np.concatenate([np.ptp(signatures[part, : images.SIGNATURE_SIDE**2], axis=1) for part in parts])
    return np.flatnonzero((ranges <= 2 * TOLERANCE) & (inspection.readable["frames"] == 1))


def _verified(inspection: Inspection, proposed: np.ndarray) -> np.ndarray:
    """Files with the same bytes are read once. Without the files, the signatures have the last word."""
    if not inspection.has_files:
        return proposed
    contents = inspection.readable["content"].iloc[proposed]
    distinct = contents.drop_duplicates().index.to_numpy()
    tasks = [
        Task(part, are_blank, (inspection.locations(part), inspection.dataset.decoding))
        for part in task_parts(distinct, SECONDS)
    ]
    blank = []
    for part, outcome in inspection.pool.map(tasks):
        blank += contents[part[result(outcome, "Looking for blank images")]].tolist()
    return proposed[contents.isin(blank).to_numpy()]


def are_blank(locations: Sequence[str], decoding: Decoding) -> np.ndarray:
    """A worker's task."""
    return np.array([_is_blank(location, decoding) for location in locations], dtype=bool)


def _is_blank(location: str, decoding: Decoding) -> bool:
    try:
        data = images.read_file(location)
        seen = images.decode(data, SIDE, decoding)
        small = np.asarray(seen.image.resize((SIDE, SIDE), Image.Resampling.BOX), dtype=int)
        is_flat = np.abs(small - np.median(small, axis=(0, 1))).max() <= TOLERANCE
        may_hide_a_shape = not seen.is_plain
        return bool(is_flat) and seen.is_whole and not (may_hide_a_shape and _has_unseen_content(data))
    except (images.UnreadableError, OSError, MemoryError):
        return False


def _has_unseen_content(data: bytes) -> bool:
    """A shape that the dataset's scale hides, as it does in a dark image of many bits."""
    by_itself = images.decode(data, SIDE).image
    return bool(np.ptp(by_itself.getextrema(), axis=1).max() > 2 * TOLERANCE)
