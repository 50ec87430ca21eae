"""A clean run of format 1, which kept its findings and its decisions in scores.csv."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from raysgl.checks.belonging import belonging_findings
from raysgl.checks.copies import COPY
from raysgl.checks.evidence import Evidence
from raysgl.checks.findings import Findings
from raysgl.decisions.decide import REASONS
from raysgl.decisions.log import Choice, Decision
from raysgl.sampling import digest
from raysgl.storage.run import RunFolder


def evidence_of_format_1(run: RunFolder, summary: Mapping[str, Any]) -> Evidence:
    scores = run.read_table("scores.csv")
    shares = run.read_table("tables/categories.csv").set_index("category")["estimated_share"].dropna().to_dict()
    positions = pd.Series(scores.index, scores["path"]).groupby(level=0).first()
    copies = np.flatnonzero(scores["duplicate_of"] != "")
    originals = positions[scores["duplicate_of"].iloc[copies]].to_numpy()
    findings = belonging_findings(scores["probability"].to_numpy(), _suggestions(run, scores, sorted(shares)))
    findings.append(Findings(COPY, copies, other=originals))
    images = scores[["path", "category", "split", "content", "score"]].assign(
        size=0,
        frames=1,
        pixels=(scores["duplicate_of"] == "").astype(int),  # all that is known: the original was the largest
        best="",
        unjudged=scores["reason"].where(scores["reason"].str.startswith("not judged"), ""),
        readable=True,
        new=False,
        reference=False,
    )
    table = pd.concat([part.table() for part in findings], ignore_index=True)
    categories = sorted(scores["category"].unique())
    return Evidence(
        images, table, categories, {str(name): share for name, share in shares.items()}, [], summary["failed"]
    )


def _suggestions(run: RunFolder, scores: pd.DataFrame, judged: list[str]) -> np.ndarray:
    """scores.csv has those of the flagged images. The journal has all, by each image's score."""
    suggestions = scores["suggested_category"].to_numpy(dtype=object, copy=True)
    names = [*judged, ""]
    for category, rows in scores.groupby("category"):
        if run.exists(name := f"journal/judged-{digest(category)}.json"):
            record = run.read_json(name)
            if max(record["homes"]) < len(judged):
                by_score = {z: names[number] for z, number in zip(record["z"], record["homes"], strict=True)}
                unflagged = rows[rows["outlier"] == 0]
                suggestions[unflagged.index] = [by_score.get(z, "") for z in unflagged["score"]]
    return suggestions


def decisions_of_format_1(run: RunFolder) -> list[Decision]:
    scores = run.read_table("scores.csv")
    choices = {REASONS[choice]: choice for choice in (Choice.KEEP, Choice.REJECT)}
    return [
        Decision(row.path, row.category, choices[row.reason], content=row.content)
        for row in scores[scores["reason"].isin(choices)].itertuples()
    ]
