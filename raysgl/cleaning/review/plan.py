"""The plan, as the page shows it: every file and box that changes, and an identity that Apply and Export check."""

import os
from typing import Any

import pandas as pd

from raysgl.cleaning.cleaned import Choices, CleanedRun
from raysgl.cleaning.decisions.decide import Action
from raysgl.cleaning.decisions.matching import Decided
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.outputs import emptied_categories
from raysgl.cleaning.review.catalogue import describe_box
from raysgl.cleaning.review.standing import Json, standings
from raysgl.data.items import is_box, pictures_among
from raysgl.web.pages import without_place

OF_PICTURES = {Action.REMOVE: "Removed", Action.REFILE: "Refiled"}
OF_BOXES = {Action.REMOVE: "Boxes removed", Action.REFILE: "Boxes relabelled", Action.ADD: "Boxes added"}


def describe_plan(cleaned: CleanedRun, decided: Decided, choices: Choices) -> Json:
    outcome = cleaned.outcome(decided, cleaned.policy(choices))
    pictures = pictures_among(outcome.items[~outcome.items["reference"]])
    removed = pictures[pictures["action"] == Action.REMOVE.value]
    boxes = outcome.items[is_box(outcome.items) & ~outcome.items["path"].isin(removed["path"])]
    moved = cleaned.moved_paths()
    returning = pictures[pictures["path"].isin(moved) & (pictures["action"] == Action.KEEP.value)]
    sections = {title: pictures[pictures["action"] == action.value] for action, title in OF_PICTURES.items()}
    sections |= {title: boxes[boxes["action"] == action.value] for action, title in OF_BOXES.items()}
    sections["Coming back"] = returning.assign(why="moved earlier, and now to stay")
    lost = [item for item, standing in standings(outcome, removed.index.tolist(), {}).items() if standing["alone"]]
    applied = cleaned.record().policy if cleaned.can_move_files else Policy()
    unreadable = pictures[~pictures["readable"] & (pictures["action"] != Action.REMOVE.value)]
    return {
        "identity": cleaned.plan_identity(outcome),
        "images": len(pictures),
        "removed": len(removed),
        "unreadable": len(unreadable),
        "boxes": {title: len(sections[title]) for title in OF_BOXES.values()},
        "refiled": len(sections[OF_PICTURES[Action.REFILE]]),
        "sections": [
            {"title": title, "steps": _steps(rows, cleaned.evidence.items)}
            for title, rows in sections.items()
            if len(rows)
        ],
        "emptied": emptied_categories(outcome),
        "withoutCopy": [without_place(path) for path in removed["path"][lost].tolist()],
        "canMove": cleaned.can_move_files and "box" not in outcome.items,
        "moved": len(moved),
        "applied": {"refile": applied.refile, "kinds": sorted(applied.kinds)},
        "exportTo": os.path.abspath("cleaned"),
    }


def _steps(items: pd.DataFrame, as_found: pd.DataFrame) -> list[Json]:
    return [
        {"why": why, "items": [_listed(row, as_found) for row in rows.itertuples()]}
        for why, rows in items.groupby("why")
    ]


def _listed(row: Any, as_found: pd.DataFrame) -> Json:
    """A box's thumbnail is cut around it as it was found, wherever it has been dragged."""
    to = row.destination if row.destination != row.category or row.action == Action.ADD else ""
    item = {"id": row.Index, "path": without_place(row.path), "to": to}
    if pd.notna(getattr(row, "left", None)):
        box: Json = describe_box(as_found.loc[row.Index]) | {"corners": describe_box(row)["corners"], "others": []}
        item |= {"box": box, "from": "" if row.action == Action.ADD else row.category}
    return item
