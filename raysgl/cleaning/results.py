"""What `clean`, `score` and `export` return."""

import shlex
from dataclasses import dataclass

import pandas as pd

from raysgl.results import Result


@dataclass(repr=False, kw_only=True)
class ScoreResult(Result):
    """From `clean` and `score`. `scores` has a row per image, and `categories` one per category, the worst first.

    `findings` has a row for each finding that is raised.
    """

    scores: pd.DataFrame
    categories: pd.DataFrame
    findings: pd.DataFrame

    @property
    def outliers(self) -> pd.DataFrame:
        """The flagged rows of `scores`, the likeliest first."""
        return self.scores[self.scores["outlier"] == 1].sort_values(["probability", "score"], ascending=False)

    def _overview(self) -> pd.DataFrame:
        kinds = self.categories.columns[self.categories.columns.get_loc("estimated_share") + 1 :]
        not_found = [kind for kind in kinds if not self.categories[kind].any()]
        return self.categories.drop(columns=not_found).dropna(axis="columns", how="all")

    def _lines(self) -> list[str]:
        lines = [f"Flagged {self.scores['outlier'].sum()} of {len(self.scores)} images."]
        if found := [f"{count} {kind}" for kind, count in self.summary["findings"].items() if count]:
            lines.append(f"Findings: {', '.join(found)}.")
        if unjudged := self.scores["probability"].isna().sum():
            lines.append(f"{unjudged} could not be judged; the column `reason` says why.")
        if self.summary["command"] == "clean":
            lines += [f"Report: {self.out}/report.html", f"Next: raysgl review {shlex.quote(str(self.out))}"]
            if against := self.summary["config"]["against"]:
                out, decisions = shlex.quote(against), shlex.quote(f"{self.out}/decisions.csv")
                lines.append(
                    f"After merging, carry your decisions over: raysgl clean DATA --out {out} --decisions {decisions}"
                )
            return lines
        return [*lines, f"Scores: {self.out}"] if self.out else lines


@dataclass(repr=False, kw_only=True)
class ExportResult(Result):
    """From `export`. `metadata` is the folder's metadata.csv, and `unused` lists what else DATA holds."""

    metadata: pd.DataFrame
    unused: pd.DataFrame

    def _lines(self) -> list[str]:
        counts = self.summary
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
