"""From probabilities to flags: the threshold, and the user's own decisions. No training is involved."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from raysgl.errors import RaysglError
from raysgl.storage.tables import read_user_rows

COLUMNS = [
    "path",
    "category",
    "score",
    "probability",
    "outlier",
    "suggested_category",
    "duplicate_of",
    "reason",
    "split",
    "content",
]
KEPT, REJECTED = "kept by you", "rejected by you"
# (content, category) → whether the image is rejected there
Decisions = Mapping[tuple[str, str], bool]


def read_decisions(location: str) -> Decisions:
    columns = {key: (key,) for key in ("content", "decision", "category")}
    decisions: dict[tuple[str, str], bool] = {}
    for line, cells in read_user_rows(location, columns, ["content", "decision"]):
        decision, content = cells["decision"].lower(), cells["content"].lower().removeprefix("sha256:")
        if decision not in ("keep", "reject", ""):
            raise RaysglError(f"{location} line {line} has the decision {cells['decision']!r}. Use keep or reject.")
        if not re.fullmatch("[0-9a-f]{64}", content):
            raise RaysglError(f"{location} line {line} has no SHA-256 under `content`. Download the decisions again.")
        key, rejected = (content, cells.get("category", "")), decision == "reject"
        if decision and decisions.setdefault(key, rejected) != rejected:
            raise RaysglError(f"{location} line {line} contradicts an earlier line about the same image. Keep one.")
    return decisions


def apply_decisions(scores: pd.DataFrame, decisions: Decisions) -> pd.DataFrame:
    """A decision holds for the image under any name, in the category where it was made.

    Refiled elsewhere, the image is a new question. If that category is gone, it was renamed, and the decision holds.
    """
    present = set(scores["category"].unique())
    anywhere = {content: rejected for (content, category), rejected in decisions.items() if category not in present}
    keys = zip(scores["content"].tolist(), scores["category"].tolist(), strict=True)
    made = np.array([decisions.get(key, anywhere.get(key[0], -1)) for key in keys], dtype=int)
    return scores.assign(
        outlier=np.where(made < 0, scores["outlier"], made),
        reason=np.select([made == 1, made == 0], [REJECTED, KEPT], scores["reason"].to_numpy(dtype=object)),
    )


def flag(
    table: pd.DataFrame, verdicts: pd.DataFrame, threshold: float | None, share: float | None
) -> tuple[pd.DataFrame, float]:
    """scores.csv's rows, and the threshold that they amount to."""
    chance = verdicts["probability"].to_numpy()
    if share is None:
        threshold = 0.5 if threshold is None else threshold
        outlier = chance >= threshold
    else:
        judged = verdicts[verdicts["probability"].notna()]
        chosen = judged.sort_values(["probability", "score"], ascending=False, kind="stable").index[
            : round(share * len(judged))
        ]
        outlier = verdicts.index.isin(chosen)
        threshold = float(chance[outlier].min(initial=1))
    misfiled = outlier & (verdicts["home"] != "")
    scores = verdicts.assign(
        **{column: table[column].to_numpy() for column in ("path", "category", "split", "content")},
        outlier=outlier.astype(int),
        suggested_category=verdicts["home"].where(misfiled, ""),
        reason=np.select(
            [misfiled, outlier], ["misfiled", "unlike its category"], verdicts["reason"].to_numpy(dtype=object)
        ),
    )
    return scores[COLUMNS], threshold


def category_table(scores: pd.DataFrame, shares: Mapping[str, float]) -> pd.DataFrame:
    """A row per category, the worst first."""
    elsewhere = (scores["suggested_category"] != "") & (scores["reason"] != "fits no category")
    marks = scores.assign(copy=scores["duplicate_of"] != "", misfiled=elsewhere & (scores["outlier"] == 1))
    table = marks.groupby("category").agg(
        images=("path", "size"), flagged=("outlier", "sum"), misfiled=("misfiled", "sum"), copies=("copy", "sum")
    )
    table = table.assign(
        share_flagged=table["flagged"] / table["images"],
        estimated_share=table.index.map(dict(shares).get).astype(float),
    )
    return table.sort_values(["share_flagged", "estimated_share"], ascending=False, kind="stable").reset_index()
