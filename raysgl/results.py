"""What every command's result has, and how it shows in a terminal and in a notebook."""

import html
import shlex
from dataclasses import dataclass
from typing import Any

import pandas as pd

from raysgl.web.pages import html_table

SCORE_COLUMNS = [
    *("path", "category", "score", "probability", "outlier", "suggested_category", "duplicate_of", "reason"),
    *("split", "content", "findings", "action"),
]


@dataclass(repr=False, kw_only=True)
class Result:
    """`out` is where the files are, `summary` is what `--json` prints, and `skipped` lists what could not be used."""

    out: str | None
    summary: dict[str, Any]
    skipped: pd.DataFrame

    def __repr__(self) -> str:
        table, lines = self._overview(), self._lines()
        shown = table.head(30).to_string(index=False, na_rep="", float_format="{:.4f}".format) if table.size else ""
        more = f"\n… and {len(table) - 30} more" if len(table) > 30 else ""
        return "\n\n".join(filter(None, ["\n".join(self._opening()), shown + more, "\n".join(lines)]))

    def _opening(self) -> list[str]:
        return []

    def _repr_html_(self) -> str:
        lines = self._opening() + self._lines()
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + html_table(self._overview().head(30))

    def _overview(self) -> pd.DataFrame:
        return pd.DataFrame()

    def _lines(self) -> list[str]:
        return [f"Wrote {self.summary['images']} rows to {self.out}"]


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
        last_count = "boxes" if "boxes" in self.summary else "estimated_share"
        kinds = self.categories.columns[self.categories.columns.get_loc(last_count) + 1 :]
        not_found = [kind for kind in kinds if not self.categories[kind].any()]
        return self.categories.drop(columns=not_found).dropna(axis="columns", how="all")

    def _lines(self) -> list[str]:
        lines = [f"Flagged {self.scores['outlier'].sum()} of {len(self.scores)} images."]
        if "verdict" in self.scores:
            counts = self.scores["verdict"].value_counts()
            lines.append(f"Verdicts: {', '.join(f'{count} {verdict}' for verdict, count in counts.items())}.")
        if "boxes" in self.summary:
            lines = [
                f"Checked {self.summary['boxes']} boxes in {len(self.scores)} images. None changes until you decide."
            ]
        if "verdict" not in self.scores and (
            found := [f"{count} {kind}" for kind, count in self.summary["findings"].items() if count]
        ):
            lines.append(f"Findings: {', '.join(found)}.")
        if (unjudged := self.scores["probability"].isna().sum()) and "boxes" not in self.summary:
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
