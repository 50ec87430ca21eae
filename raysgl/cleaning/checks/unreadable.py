"""Files that are named like images, and that no loader could use."""

import numpy as np

from raysgl.cleaning.checks.base import Check, Inspection
from raysgl.cleaning.checks.findings import Findings, Kind, Report

UNREADABLE = Kind("unreadable", "Named like an image, but no loader could use it", "It cannot be read.")


class UnreadableCheck(Check):
    kinds = (UNREADABLE,)

    def run(self, inspection: Inspection) -> Report:
        positions = np.arange(len(inspection.readable), len(inspection.images))
        problems = {image.path: image.problem for image in inspection.dataset.broken}
        details = [f"It is {problems[path]}." for path in inspection.images["path"].iloc[positions]]
        return Report([Findings(UNREADABLE, positions, detail=details)])
