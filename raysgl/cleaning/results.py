"""What `export` returns."""

from dataclasses import dataclass

import pandas as pd

from raysgl.cleaning.checks.copies.check import LEAK
from raysgl.cleaning.decisions.decide import UNSURE, Outcome
from raysgl.results import Result


def still_in(outcome: Outcome) -> dict[str, int]:
    """The doubtful images that an export holds."""
    staying, leaks = outcome.staying, outcome.findings[outcome.findings["kind"] == LEAK.name]
    is_held = leaks["item"].isin(staying.index) & leaks["other"].isin(staying.index)
    return {"leaks": int(is_held.sum()), "unsure": int((staying["why"] == UNSURE).sum())}


def about_the_unsure(count: int) -> str:
    return (
        f"{count} flagged images that are not plainly wrong. Review them; or --kinds misfiled,off-topic takes them out."
    )


@dataclass(repr=False, kw_only=True)
class ExportResult(Result):
    """From `export`. `metadata` is the folder's metadata.csv, and `unused` lists what else DATA holds."""

    metadata: pd.DataFrame
    unused: pd.DataFrame

    def _lines(self) -> list[str]:
        lines = self._counts()
        if leaks := self.summary["leaks"]:
            lines.append(
                f"It still holds {leaks} leaks: validation or test images that an earlier split has too. "
                "--kinds leak leaves them out."
            )
        if unsure := self.summary["unsure"]:
            lines.append(f"It still holds {about_the_unsure(unsure)}")
        return lines

    def _counts(self) -> list[str]:
        counts = self.summary
        if boxes := counts.get("boxes"):
            return [
                f"Wrote {counts['images']} images to {self.out}, and left out {counts['removed']}.",
                f"Boxes: {boxes['refile']} relabelled, {boxes['add']} added, {boxes['remove']} removed.",
            ]
        lines = [
            f"Wrote {counts['images']} images to {self.out}: {counts['removed']} left out, {counts['refiled']} refiled."
        ]
        if counts["sidecars"] or counts["masks"]:
            lines.append(f"With them went {counts['sidecars']} sidecars and {counts['masks']} masks.")
        if counts["unused"]:
            lines.append(f"{counts['unused']} other files or rows of DATA were not used.")
        if counts["skipped"]:
            lines.append(f"{counts['skipped']} could not be read.")
        return lines
