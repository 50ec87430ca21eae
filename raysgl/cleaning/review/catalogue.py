"""A clean run as the review page shows it: an overview, queues of images, and a card for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysgl.cleaning.checks.boxes.kinds import BOX_KINDS, DOUBLE_BOX
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.checks.registry import kinds_for
from raysgl.cleaning.decisions.decide import UNSURE, Outcome
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.cleaning.outputs import sentence
from raysgl.cleaning.review.groups import GROUPED, find_groups
from raysgl.cleaning.review.standing import Json
from raysgl.cleaning.review.thumbnails import Subject
from raysgl.data.annotations import CORNERS, NO_BOX
from raysgl.data.items import NO_ITEM, is_box, is_proposal, pictures_among
from raysgl.data.pixels.annotated import surroundings
from raysgl.web.pages import without_place

ALL = "all"  # the queue of every item, the most doubtful first
TYPICAL = 6
MOST_OTHERS = 12  # boxes that a card draws around its own


@dataclass(frozen=True)
class View:
    kind: str = ALL
    category: str = ""
    split: str = ""
    undecided: bool = False
    new: bool = False
    search: str = ""


class Catalogue:
    """Items go by their ids. `decisions` and `probability` may change while this is in use."""

    def __init__(self, evidence: Evidence, outcome: Outcome, decisions: Mapping[int, Decision]) -> None:
        self.evidence, self.items, self.decisions = evidence, outcome.items, decisions
        self.probability = self.items["probability"]
        self._kinds = kinds_for(self.items)
        self._findings = outcome.findings[["kind", "other", "related", "detail"]].to_numpy(object)
        self._finding_items = outcome.findings["item"].to_numpy()
        self._findings_of = outcome.findings.groupby("item").indices
        self._found = {kind: rows["item"].to_numpy() for kind, rows in outcome.findings.groupby("kind")}
        self._groups = {kind: find_groups(outcome, kind) for kind in GROUPED}
        self._labelled = self.items[self.items["box"] != NO_BOX] if "box" in self.items else self.items
        self._of_category = self._labelled.groupby("category").groups
        suggested = evidence.findings[(evidence.findings["related"] != "") & (evidence.findings["other"] == NO_ITEM)]
        self._boxes_of = self._labelled.groupby("path").groups if "box" in self.items else {}
        is_unsure = outcome.findings["item"].isin(self.items.index[self.items["why"] == UNSURE])
        self._unsure_kinds = set(outcome.findings["kind"][is_unsure])
        self._suggestions = dict(zip(suggested["item"].tolist(), suggested["related"].tolist(), strict=True))

    def overview(self, summary: Mapping[str, Any]) -> Json:
        own = self.items[~self.items["reference"]]
        labelled = self._labelled[~self._labelled["reference"]]
        has_finding = labelled.index.isin(self._finding_items)
        counts = labelled.assign(found=has_finding).groupby("category")["found"].agg(["size", "sum"])
        counts = counts.reindex(self.evidence.categories, fill_value=0)
        failures = [f"{name} failed: {message}" for name, message in summary["failed"].items()]
        return {
            "run": summary["id"],
            "name": summary["data"]["name"],
            "images": len(pictures_among(own)),
            "boxes": len(labelled) if "box" in own else None,
            "new": int(own["new"].sum()),
            "skipped": summary["skipped"],
            "splits": sorted(set(own["split"].unique()) - {""}),
            "notes": [note.message for note in self.evidence.notes] + failures,
            "kinds": [
                {
                    "name": name,
                    "description": kind.description,
                    "removed": kind.removed,
                    "hasUnsure": kind.removed and name in self._unsure_kinds,
                    "ofBoxes": kind in BOX_KINDS,
                    "count": len(self._one_of_each_group(self._found.get(name, np.empty(0, int)), name)),
                }
                for name, kind in self._kinds.items()
            ],
            "categories": [{"name": name, "images": size, "found": found} for name, size, found in counts.itertuples()],
        }

    def progress(self) -> Json:
        left = {
            kind: len(self._undecided(self._one_of_each_group(self._without_moot(ids), kind), kind))
            for kind, ids in self._found.items()
        }
        return {"decided": len(self.decisions), "left": left}

    def queue(self, view: View, seen: Sequence[int] = ()) -> np.ndarray:
        """The ids that have not been seen. A group has one of its members'."""
        items = self.items if view.kind == ALL else self.items.loc[self._found.get(view.kind, [])]
        chosen = ~items["reference"].to_numpy()
        for column, wanted in {"category": view.category, "split": view.split, "new": view.new}.items():
            if wanted:
                chosen = chosen & (items[column] == wanted).to_numpy()
        if view.search:
            chosen = chosen & items["path"].str.contains(view.search.strip(), case=False, regex=False).to_numpy()
        ids = self._without_moot(items.index.to_numpy()[chosen])
        shown = [member for item in seen for member in self.members(item, view.kind)] if view.kind in GROUPED else seen
        ids = self._one_of_each_group(ids[~np.isin(ids, shown)], view.kind)
        ids = self._undecided(ids, view.kind) if view.undecided else ids
        return ids[np.argsort(-self.probability[ids].fillna(-1).to_numpy(), kind="stable")]

    def members(self, item: int, kind: str) -> list[int]:
        """Of the card that it has in this queue."""
        group = self._groups.get(kind, {}).get(item)
        return [member.id for member in group.members] if group else [item]

    def cards(self, ids: Sequence[int] | np.ndarray) -> list[Json]:
        """What does not depend on the plan or on decisions."""
        return [self._card(row) for row in self.items.loc[ids].itertuples()]

    def typical(self, category: str) -> list[int]:
        """For a batch, those of the dataset that it is judged against."""
        members = np.asarray(self._of_category.get(category, []), dtype=int)
        is_reference = self.items["reference"][members].to_numpy()
        members = members[is_reference] if is_reference.any() else members
        calmest = members[np.argsort(self.probability[members].to_numpy(), kind="stable")]
        plain = calmest[~np.isin(calmest, self._finding_items)][: max(TYPICAL, len(members) // 2)]
        return plain[:: max(1, len(plain) // TYPICAL)][:TYPICAL].tolist()

    def boxes_beside(self, item: int) -> list[int]:
        """Its picture, and that one's boxes and raised proposals."""
        own = self.items[self.items["path"] == self.items["path"].at[item]]
        is_shown = ~is_proposal(own) | own.index.isin(self._finding_items) | own.index.isin(list(self.decisions))
        return own.index[is_shown].tolist()

    def subject(self, item: int, location: str, *, whole: bool = False) -> Subject:
        """What its thumbnail shows."""
        if "box" not in self.items:
            return Subject(location)
        row = self.items.loc[item]
        size = int(row["width"]), int(row["height"])
        return Subject(
            location, size, None if whole or np.isnan(row["left"]) else surroundings(tuple(row[CORNERS]), size)
        )

    def _one_of_each_group(self, ids: np.ndarray, kind: str) -> np.ndarray:
        if not (groups := self._groups.get(kind)):
            return ids
        return ids[np.sort(np.unique([groups[item].members[0].id for item in ids.tolist()], return_index=True)[1])]

    def _without_moot(self, ids: np.ndarray) -> np.ndarray:
        """Nothing is asked about the boxes of a picture that was rejected."""
        if "box" not in self.items:
            return ids
        rejected = self.items.loc[
            [item for item, decision in self.decisions.items() if decision.choice is Choice.REJECT]
        ]
        items = self.items.loc[ids]
        return ids[~(is_box(items) & items["path"].isin(pictures_among(rejected)["path"]).to_numpy())]

    def _undecided(self, ids: np.ndarray, kind: str) -> np.ndarray:
        if groups := self._groups.get(kind):
            return ids[[not groups[item].is_settled(self.decisions) for item in ids.tolist()]]
        return ids[~np.isin(ids, list(self.decisions))]

    def _card(self, row: Any) -> Json:
        item = int(row.Index)
        findings = self._findings[self._findings_of.get(item, [])]
        probability = float(self.probability[item])
        return {
            "id": item,
            "path": without_place(row.path),
            "content": row.content,
            "category": row.category,
            "split": row.split,
            "new": bool(row.new),
            "reference": bool(row.reference),
            "pixels": int(row.pixels),
            "bytes": int(row.size),
            "boxes": int(row.boxes) if "box" in self.items else None,
            "box": describe_box(row) | {"others": self._others(row, findings[:, 1])}
            if "box" in self.items and not np.isnan(row.left)
            else None,
            "probability": None if np.isnan(probability) else round(probability, 4),
            "unjudged": row.unjudged,
            "suggestion": self._suggestions.get(item, "") if probability >= 0.1 else "",
            "findings": [self._described(*finding) for finding in findings],
        }

    def _others(self, row: Any, related: np.ndarray) -> list[Json]:
        """DATA's boxes around this one, the nearest first. A double's twin is marked."""
        boxes = (
            self._labelled.loc[self._boxes_of[row.path].drop(row.Index, errors="ignore")]
            if row.path in self._boxes_of
            else self._labelled[:0]
        )
        corners, own = boxes[CORNERS].to_numpy(float), np.array([[row.left, row.top, row.right, row.bottom]])
        order = np.argsort(np.abs(corners - own).sum(axis=1), kind="stable")[:MOST_OTHERS]
        return [
            {
                "category": boxes["category"].iloc[place],
                "corners": corners[place].tolist(),
                "isTwin": boxes.index[place] in related.tolist(),
            }
            for place in order
        ]

    def _described(self, kind: str, other: int, related: str, detail: str) -> Json:
        text = sentence(self._kinds[kind], related if other == NO_ITEM else without_place(related), detail)
        if kind == DOUBLE_BOX.name:
            text = f"The blue box, of the class {self.items['category'].get(other, '')}, is on the same object."
        return {"kind": kind, "detail": text}


def has_area(box: Any) -> bool:
    return bool(box.right > box.left and box.bottom > box.top)


def describe_box(row: Any) -> Json:
    corners, size = (
        (float(row.left), float(row.top), float(row.right), float(row.bottom)),
        (int(row.width), int(row.height)),
    )
    number = None if row.box == NO_BOX else int(row.box)
    return {
        "number": number,
        "corners": corners,
        "size": size,
        "window": surroundings(corners, size),
        "hasArea": has_area(row),
    }
