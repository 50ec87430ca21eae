"""The plan, as the page shows it: every file and box that changes, and an identity that Apply and Export check."""

import os

import pandas as pd

from raysgl.cleaning.cleaned import Choices, CleanedRun
from raysgl.cleaning.decisions.decide import Action
from raysgl.cleaning.decisions.matching import Decided
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.outputs import emptied_categories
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
    return {
        "identity": cleaned.plan_identity(outcome),
        "images": len(pictures),
        "removed": len(removed),
        "refiled": len(sections[OF_PICTURES[Action.REFILE]]),
        "sections": [{"title": title, "steps": _steps(rows)} for title, rows in sections.items() if len(rows)],
        "emptied": emptied_categories(outcome),
        "withoutCopy": [without_place(path) for path in removed["path"][lost].tolist()],
        "canMove": cleaned.can_move_files and "box" not in outcome.items,
        "moved": len(moved),
        "applied": {"refile": applied.refile, "kinds": sorted(applied.kinds)},
        "exportTo": os.path.abspath("cleaned"),
    }


def _steps(items: pd.DataFrame) -> list[Json]:
    def listed(rows: pd.DataFrame) -> list[Json]:
        return [
            {"id": item, "path": without_place(path), "to": to if to != category or action == Action.ADD else ""}
            for item, path, category, to, action in rows[["path", "category", "destination", "action"]].itertuples()
        ]

    return [{"why": why, "items": listed(rows)} for why, rows in items.groupby("why")]
