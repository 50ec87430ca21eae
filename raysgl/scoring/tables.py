"""The tables of `score`."""

from dataclasses import dataclass

import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool
from raysgl.data.dataset import Dataset
from raysgl.data.storage import csv_files, files
from raysgl.options import ScoreOptions
from raysgl.results import SCORE_COLUMNS, ScoreResult
from raysgl.runs.outputs import report_skipped, write_skipped_beside
from raysgl.scoring.reasons import UNREADABLE
from raysgl.urls import shown_url


@dataclass
class Scoring:
    """One call of `score`."""

    dataset: Dataset
    out: str | None
    options: ScoreOptions
    pool: Pool
    progress: Progress

    def finish(self, judged: pd.DataFrame, method: str) -> ScoreResult:
        """`judged` has a row for each picture. The `findings` of a flagged one is its kind, and `detail` a sentence."""
        is_flagged = judged["outlier"] == 1
        scores = judged.assign(duplicate_of="", action=is_flagged.map({True: "remove", False: "keep"}))
        further = [column for column in judged if column not in (*SCORE_COLUMNS, "detail")]
        findings = judged.assign(kind=judged["findings"], score=judged["probability"], related="")[is_flagged]
        findings = findings[["path", "category", "split", "kind", "score", "related", "detail"]]
        categories = scores.groupby("category").agg(images=("path", "size"), flagged=("outlier", "sum")).reset_index()
        categories["share_flagged"] = categories["flagged"] / categories["images"]
        categories["estimated_share"] = float("nan")
        return self.write(scores[[*SCORE_COLUMNS, *further]], categories, findings, method)

    def write(self, scores: pd.DataFrame, categories: pd.DataFrame, findings: pd.DataFrame, method: str) -> ScoreResult:
        """A file that cannot be read is flagged, so that no filter on `outlier` passes it."""
        dataset, out = self.dataset, self.out
        if dataset.broken:
            broken = pd.DataFrame(dataset.broken).assign(outlier=1, suggested_category="", duplicate_of="")
            broken = broken.assign(findings=UNREADABLE, action="remove", reason=f"{UNREADABLE}: " + broken["problem"])
            scores = pd.concat([scores, broken])[scores.columns]
        scores = scores.reset_index(drop=True)
        if out is None:
            skipped = report_skipped(dataset, None, self.progress)
        else:
            with files.writing(out) as file:
                csv_files.write_table(scores, file)
            skipped = write_skipped_beside(out, dataset, self.progress)
        summary = {
            "command": "score",
            "method": method,
            "images": len(scores),
            "flagged": int(scores["outlier"].sum()),
            "skipped": len(skipped),
            "findings": findings["kind"].value_counts().to_dict(),
        }
        tables = {"skipped": skipped, "scores": scores, "categories": categories, "findings": findings}
        return ScoreResult(out=out and shown_url(out), summary=summary, **tables)
