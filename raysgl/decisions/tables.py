"""An outcome as the tables that users read."""

from collections.abc import Mapping

import pandas as pd

from raysgl.checks.findings import Kind
from raysgl.checks.registry import all_kinds
from raysgl.decisions.decide import FITS_NONE, Action, Outcome

SCORE_COLUMNS = [
    *("path", "category", "score", "probability", "outlier", "suggested_category", "duplicate_of", "reason"),
    *("split", "content", "findings", "action"),
]
FINDING_COLUMNS = ["path", "category", "split", "kind", "score", "related", "detail"]


def scores_table(outcome: Outcome) -> pd.DataFrame:
    return outcome.images.loc[outcome.images["readable"], SCORE_COLUMNS]


def findings_table(outcome: Outcome) -> pd.DataFrame:
    findings = outcome.findings
    images = outcome.images.iloc[findings["image"]].reset_index(drop=True)
    table = findings.assign(path=images["path"], category=images["category"], split=images["split"])
    kinds = all_kinds()
    rows = zip(*(findings[name].tolist() for name in ("kind", "related", "detail")), strict=True)
    sentences = [sentence(kinds[kind], related, detail) for kind, related, detail in rows]
    return table.assign(detail=sentences)[FINDING_COLUMNS]


def sentence(kind: Kind, related: str, detail: str) -> str:
    return (detail or kind.detail).replace("{related}", related)


def count_by_kind(outcome: Outcome) -> dict[str, int]:
    counts = outcome.findings["kind"].value_counts()
    return {kind: int(counts.get(kind, 0)) for kind in all_kinds()}


def category_table(outcome: Outcome, shares: Mapping[str, float]) -> pd.DataFrame:
    """A row per category, the worst first. After the released columns, there is one for each further kind."""
    images = outcome.images[outcome.images["readable"]]
    belongs_elsewhere = images["findings"].str.contains("misfiled") | (images["action"] == Action.REFILE.value)
    marks = images.assign(
        copy=images["duplicate_of"] != "",
        misfiled=belongs_elsewhere & (images["outlier"] == 1) & (images["reason"] != FITS_NONE),
    )
    table = marks.groupby("category").agg(
        images=("path", "size"), flagged=("outlier", "sum"), misfiled=("misfiled", "sum"), copies=("copy", "sum")
    )
    table["share_flagged"] = table["flagged"] / table["images"]
    table["estimated_share"] = table.index.map(dict(shares).get).astype(float)
    categories = outcome.images["category"].iloc[outcome.findings["image"]]
    for kind in all_kinds():
        if kind not in ("misfiled", "copy"):
            counts = categories[(outcome.findings["kind"] == kind).to_numpy()].value_counts()
            table[kind.replace("-", "_")] = counts.reindex(table.index, fill_value=0)
    return table.sort_values(["share_flagged", "estimated_share"], ascending=False, kind="stable").reset_index()


def emptied_categories(outcome: Outcome) -> list[str]:
    """The categories, each with its split, that the actions would leave without an image."""
    images = outcome.images[outcome.images["readable"]]
    staying = images[images["action"] != Action.REMOVE.value]
    before = images[["split", "category"]].drop_duplicates().itertuples(index=False, name=None)
    after = set(staying[["split", "destination"]].drop_duplicates().itertuples(index=False, name=None))
    return ["/".join(filter(None, place)) for place in before if place not in after]
