"""Which image of a group of copies is the one to keep."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.data.splits import TEST, VAL

CLEAR_DOUBT = 0.05  # probabilities that are nearer than this say nothing
_COPY_NAME = re.compile(r"(?i)copy|kopie|copie|copia|duplicate|\(\d+\)")
_HOLDING_FOLDER = re.compile(r"(?i)_|(unsorted|unlabell?ed|inbox|misc|new folder|temp|tmp|backup|old)$")


@dataclass(frozen=True)
class Disk:
    """Items that cannot be relied on as a picture's one copy."""

    missing: frozenset[int] = frozenset()  # deleted or changed since the run
    links: frozenset[int] = frozenset()  # links, and files in linked folders


def by_preference(members: pd.DataFrame, disk: Disk) -> np.ndarray:
    """The members' positions, the best to keep first.

    They are images with `leaves`, `flagged`, `probability`, `partial` and `boxes`. Of two filings, the likelier stays.
    A test image is preferred to a training one, so that the test set stays what it was, and no longer leaks.
    """
    names = members["path"].str.rpartition("/")[2] if len(members) else members["path"]
    faults = [
        members.index.isin(disk.missing),
        members["leaves"],
        members["partial"],
        ~members["reference"],
        members.index.isin(disk.links),
        members["flagged"],
        members["boxes"] == 0,
        (members["probability"].fillna(0) / CLEAR_DOUBT).round(),
        members["split"] != TEST,
        members["split"] != VAL,
        (members["unjudged"] != "") | members["category"].str.match(_HOLDING_FOLDER),
        -members["boxes"],
        -members["pixels"],
        -members["size"],
        names.map(lambda name: bool(_COPY_NAME.search(name))),
        names.str.len(),
    ]
    order = np.lexsort([np.asarray(fault) for fault in reversed(faults)])
    return members.index.to_numpy()[order]
