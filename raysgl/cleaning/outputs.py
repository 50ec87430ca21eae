"""An outcome as the tables that users read."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from raysgl.cleaning.checks.boxes.kinds import BOX_KINDS
from raysgl.cleaning.checks.findings import Kind
from raysgl.cleaning.checks.registry import all_kinds, kinds_for
from raysgl.cleaning.decisions.decide import Action, Outcome
from raysgl.data.annotations import CORNERS, NO_BOX
from raysgl.data.items import is_box
from raysgl.results import SCORE_COLUMNS
from raysgl.runs.folder import RunFolder
from raysgl.scoring.reasons import FITS_NONE

FINDING_COLUMNS = ["path", "category", "split", "kind", "score", "related", "detail"]
VERDICT_COLUMNS = ["probability", "suggested_category", "findings", "action"]


def scores_table(outcome: Outcome) -> pd.DataFrame:
    return outcome.items.loc[outcome.items["readable"], SCORE_COLUMNS].reset_index(drop=True)


def findings_table(outcome: Outcome) -> pd.DataFrame:
    findings = outcome.findings
    items = outcome.items.loc[findings["item"]].reset_index(drop=True)
    table = findings.assign(path=items["path"], category=items["category"], split=items["split"])
    kinds = all_kinds()
    rows = zip(*(findings[name].tolist() for name in ("kind", "related", "detail")), strict=True)
    sentences = [sentence(kinds[kind], related, detail) for kind, related, detail in rows]
    table = table.assign(detail=sentences)[FINDING_COLUMNS]
    return table.join(_places(items)) if "box" in items else table


def boxes_table(outcome: Outcome) -> pd.DataFrame:
    """A row for each box, and for each proposal, raised or not."""
    boxes = outcome.items[is_box(outcome.items)].reset_index(drop=True)
    return boxes[["path", "category", "split"]].join(_places(boxes)).join(boxes[VERDICT_COLUMNS])


def _places(items: pd.DataFrame) -> pd.DataFrame:
    return items[["box"]].astype("Int64").mask(items[["box"]] == NO_BOX).join(items[CORNERS])


def sentence(kind: Kind, related: str, detail: str) -> str:
    return (detail or kind.detail).replace("{related}", related)


def count_by_kind(outcome: Outcome) -> dict[str, int]:
    counts = outcome.findings["kind"].value_counts()
    return {kind: int(counts.get(kind, 0)) for kind in kinds_for(outcome.items)}


def category_table(outcome: Outcome, shares: Mapping[str, float]) -> pd.DataFrame:
    """A row per category, the worst first. It ends with a column for each further kind."""
    if "box" in outcome.items:
        return _class_table(outcome)
    items = outcome.items[outcome.items["readable"]]
    belongs_elsewhere = items["findings"].str.contains("misfiled") | (items["action"] == Action.REFILE.value)
    marks = items.assign(
        copy=items["duplicate_of"] != "",
        misfiled=belongs_elsewhere & (items["outlier"] == 1) & (items["reason"] != FITS_NONE),
    )
    table = marks.groupby("category").agg(
        images=("path", "size"), flagged=("outlier", "sum"), misfiled=("misfiled", "sum"), copies=("copy", "sum")
    )
    table["share_flagged"] = table["flagged"] / table["images"]
    table["estimated_share"] = table.index.map(dict(shares).get).astype(float)
    categories = outcome.items["category"].loc[outcome.findings["item"]]
    for kind in kinds_for(outcome.items):
        if kind not in ("misfiled", "copy"):
            counts = categories[(outcome.findings["kind"] == kind).to_numpy()].value_counts()
            table[kind.replace("-", "_")] = counts.reindex(table.index, fill_value=0)
    return table.sort_values(["share_flagged", "estimated_share"], ascending=False, kind="stable").reset_index()


def _class_table(outcome: Outcome) -> pd.DataFrame:
    boxes = outcome.items[is_box(outcome.items)]
    own = boxes[boxes["box"] != NO_BOX]
    table = own.groupby("category").agg(images=("path", "nunique"), boxes=("path", "size"))
    for kind in BOX_KINDS:
        found = boxes["category"][boxes.index.isin(outcome.findings["item"][outcome.findings["kind"] == kind.name])]
        table[kind.name.replace("-", "_")] = found.value_counts().reindex(table.index, fill_value=0)
    worst_first = (table.iloc[:, 2:].sum(axis=1) / table["boxes"]).sort_values(ascending=False, kind="stable")
    return table.loc[worst_first.index].reset_index()


def emptied_categories(outcome: Outcome) -> list[str]:
    """The categories, each with its split, that the actions would leave without an image."""
    items = outcome.items[outcome.items["readable"]]
    before = items[["split", "category"]].drop_duplicates().itertuples(index=False, name=None)
    after = set(outcome.staying[["split", "destination"]].drop_duplicates().itertuples(index=False, name=None))
    return ["/".join(filter(None, place)) for place in before if place not in after]


def write_tables(run: RunFolder, outcome: Outcome, shares: Mapping[str, float], locate: Callable[[str], str]) -> None:
    """`locate` gives locations without secrets."""
    run.write_table("scores.csv", scores_table(outcome))
    run.write_table("findings.csv", findings_table(outcome))
    run.write_table("tables/categories.csv", category_table(outcome, shares))
    if "box" in outcome.items:
        run.write_table("boxes.csv", boxes_table(outcome))
    kept = outcome.staying
    kept = kept.assign(path=[locate(path) for path in kept["path"].tolist()], category=kept["destination"])
    has_splits = (kept["split"] != "").any()
    run.write_table("kept.csv", kept[["path", "category", "split"] if has_splits else ["path", "category"]])


def counts(outcome: Outcome) -> dict[str, Any]:
    """The part of the summary that decisions change."""
    by_kind = count_by_kind(outcome)
    flagged = int(outcome.items["outlier"][outcome.items["readable"]].sum())
    summary = {"threshold": outcome.threshold, "flagged": flagged, "copies": by_kind["copy"], "findings": by_kind}
    return summary | ({"boxes": int(outcome.items["boxes"].sum())} if "box" in outcome.items else {})
