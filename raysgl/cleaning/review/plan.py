"""The plan, as the page shows it: every file and box that changes, and an identity that Apply and Export check."""

import os
import posixpath
from collections.abc import Mapping
from typing import Any

import pandas as pd

from raysgl.cleaning.actions.places import Places
from raysgl.cleaning.actions.plan import make_plan
from raysgl.cleaning.cleaned import Choices, CleanedRun
from raysgl.cleaning.current import list_again
from raysgl.cleaning.decisions.decide import Action, Outcome
from raysgl.cleaning.decisions.matching import Decided
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.outputs import emptied_categories
from raysgl.cleaning.review.catalogue import describe_box
from raysgl.cleaning.review.standing import Json, standings
from raysgl.data.items import is_box, pictures_among
from raysgl.errors import RaysglError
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
    can_move = cleaned.can_move_files and "box" not in outcome.items
    new_names = _new_names(cleaned, outcome) if can_move else {}
    return {
        "identity": cleaned.plan_identity(outcome),
        "images": len(pictures),
        "removed": len(removed),
        "unreadable": len(unreadable),
        "boxes": {title: len(sections[title]) for title in OF_BOXES.values()},
        "refiled": len(sections[OF_PICTURES[Action.REFILE]]),
        "sections": [
            {"title": title, "steps": _steps(rows, cleaned.evidence.items, new_names)}
            for title, rows in sections.items()
            if len(rows)
        ],
        "emptied": emptied_categories(outcome),
        "withoutCopy": [without_place(path) for path in removed["path"][lost].tolist()],
        "canMove": can_move,
        "moved": len(moved),
        "applied": {"refile": applied.refile, "kinds": sorted(applied.kinds)},
        "exportTo": os.path.abspath("cleaned"),
    }


def _new_names(cleaned: CleanedRun, outcome: Outcome) -> dict[str, str]:
    """By path, of the refiled pictures whose own name is taken in their new folder."""
    if outcome.with_action(Action.REFILE).empty:
        return {}
    try:
        sidecars = list_again(cleaned).sidecars  # a name is free only if those of its sidecars are too
    except RaysglError:  # Apply will refuse, and say why
        return {}
    plan = make_plan(outcome, Places(cleaned.record()), sidecars)
    refiles = [move for move in [*plan.standing, *plan.moves] if move.refiled and not move.follows]
    names = {move.path: posixpath.basename(move.to) for move in refiles}
    return {path: name for path, name in names.items() if name != posixpath.basename(path)}


def _steps(items: pd.DataFrame, as_found: pd.DataFrame, new_names: Mapping[str, str]) -> list[Json]:
    return [
        {"why": why, "items": [_listed(row, as_found, new_names.get(row.path, "")) for row in rows.itertuples()]}
        for why, rows in items.groupby("why")
    ]


def _listed(row: Any, as_found: pd.DataFrame, new_name: str) -> Json:
    """A box's thumbnail is cut around it as it was found, wherever it has been dragged."""
    to = row.destination if row.destination != row.category or row.action == Action.ADD else ""
    item = {"id": row.Index, "path": without_place(row.path), "to": to, "newName": new_name}
    if pd.notna(getattr(row, "left", None)):
        box: Json = describe_box(as_found.loc[row.Index]) | {"corners": describe_box(row)["corners"], "others": []}
        item |= {"box": box, "from": "" if row.action == Action.ADD else row.category}
    return item
