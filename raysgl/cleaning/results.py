"""What `export` returns."""

from dataclasses import dataclass

import pandas as pd

from raysgl.results import Result


@dataclass(repr=False, kw_only=True)
class ExportResult(Result):
    """From `export`. `metadata` is the folder's metadata.csv, and `unused` lists what else DATA holds."""

    metadata: pd.DataFrame
    unused: pd.DataFrame

    def _lines(self) -> list[str]:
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
