"""What the commands return."""

import html
import shlex
from dataclasses import dataclass
from typing import Any

import pandas as pd

from raysgl.report.pages import html_table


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
class SearchResult(Result):
    """From `search` and `evaluate`. The tables are the CSV files of the same names; `evaluate` has no front."""

    metrics: pd.DataFrame
    means: pd.DataFrame
    front: pd.DataFrame | None
    candidates: pd.DataFrame | None

    @property
    def knee(self) -> dict[str, float]:
        return self.summary["knee"]

    def _overview(self) -> pd.DataFrame:
        quality = ["auc", "auc_low", "auc_high", "f1", "f1_at_threshold"]
        table = self.means[["method", *quality, "weight_sparsity", "saw_negatives", "ensemble_weight"]]
        table = table.assign(saw_negatives=table["saw_negatives"].map({1: "yes", 0: ""}))
        return table.sort_values("auc", ascending=False).dropna(axis="columns", how="all")

    def _opening(self) -> list[str]:
        return self.summary["conclusion"]

    def _lines(self) -> list[str]:
        settings = f"lambda = {self.knee['lambda']:.4g}, mu = {self.knee['mu']:.3f}"
        if point := self.summary["point"]:
            settings += f", {point['hidden']} hidden units, negative weight {point['negative_weight']:.3g}"
        place = "Knee" if self.summary["config"].get("pick") == "knee" else "Pick"
        what = "Penalty" if self.front is None else f"{place} of {self.summary['candidates']} candidates"
        planted = self.means["train_outliers"].iloc[0]
        training = [f"The table is for training sets with {planted:.0%} planted outliers."] if planted else []
        return [*training, f"{what}: {settings}", f"Report: {self.out}/report.html"]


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
        return lines + [f"Scores: {self.out}"] * bool(self.out)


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


@dataclass(repr=False, kw_only=True)
class InspectResult(Result):
    """From `inspect`. `images` has each image's `path`, `category` and `split`, and `sidecars` each sidecar's image."""

    images: pd.DataFrame
    sidecars: pd.DataFrame

    def _opening(self) -> list[str]:
        return [self.summary["reading"], *self.summary["doubts"]]

    def _overview(self) -> pd.DataFrame:
        counts = pd.crosstab(self.images["category"], self.images["split"].replace("", "images"))
        counts = counts[[split for split in ("train", "val", "test", "images") if split in counts]]
        examples = self.images.groupby("category")["path"].first()
        return counts.rename_axis(columns=None).assign(example=examples).reset_index()

    def _lines(self) -> list[str]:
        lines = []
        for title, key in (("Labels from", "label_files"), ("Further columns", "columns"), ("Hidden", "hidden")):
            if names := self.summary[key]:
                lines.append(f"{title}: {_some(names)}")
        for reason, count in self.skipped["reason"].value_counts().head(10).items():
            paths = self.skipped["path"][self.skipped["reason"] == reason].tolist()
            lines.append(f"Skipped {count}: {reason} ({_some(paths)})")
        return lines


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
