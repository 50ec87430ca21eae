"""A clean run as the review page shows it: an overview, queues of images, and a card for each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysgl.cleaning.checks.copies.check import COPY
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.checks.registry import all_kinds
from raysgl.cleaning.decisions.decide import Outcome
from raysgl.cleaning.decisions.log import Decision
from raysgl.cleaning.outputs import sentence
from raysgl.data.items import NO_ITEM
from raysgl.pages import without_place

ALL = "all"  # the queue of every image, the most doubtful first
TYPICAL = 6
MOST_COMPANIONS = 5
Json = dict[str, Any]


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
        self._kinds = all_kinds()
        self._findings = outcome.findings[["kind", "other", "related", "detail"]].to_numpy(object)
        self._finding_items = outcome.findings["item"].to_numpy()
        self._findings_of = outcome.findings.groupby("item").indices
        self._found = {kind: rows["item"].to_numpy() for kind, rows in outcome.findings.groupby("kind")}
        self._of_category = self.items[self.items["readable"]].groupby("category").groups
        self._copies: dict[int, list[int]] = defaultdict(list)  # by survivor
        copies = outcome.findings[outcome.findings["kind"] == COPY.name]
        for copy, survivor in zip(copies["item"].tolist(), copies["other"].tolist(), strict=True):
            self._copies[survivor].append(copy)
        suggested = evidence.findings[(evidence.findings["related"] != "") & (evidence.findings["other"] == NO_ITEM)]
        self._suggestions = dict(zip(suggested["item"].tolist(), suggested["related"].tolist(), strict=True))

    def overview(self, summary: Mapping[str, Any]) -> Json:
        own = self.items[~self.items["reference"]]
        has_finding = own.index.isin(self._finding_items)
        counts = own.assign(found=has_finding).groupby("category")["found"].agg(["size", "sum"])
        counts = counts.reindex(self.evidence.categories, fill_value=0)
        failures = [f"{name} failed: {message}" for name, message in summary["failed"].items()]
        return {
            "run": summary["id"],
            "name": summary["data"]["name"],
            "images": len(own),
            "new": int(own["new"].sum()),
            "skipped": summary["skipped"],
            "splits": sorted(set(own["split"].unique()) - {""}),
            "notes": [note.message for note in self.evidence.notes] + failures,
            "kinds": [
                {
                    "name": name,
                    "description": kind.description,
                    "removed": kind.removed,
                    "count": len(self._found.get(name, ())),
                }
                for name, kind in self._kinds.items()
            ],
            "categories": [{"name": name, "images": size, "found": found} for name, size, found in counts.itertuples()],
        }

    def progress(self) -> Json:
        decided = list(self.decisions)
        left = {kind: int((~np.isin(items, decided)).sum()) for kind, items in self._found.items()}
        return {"decided": len(decided), "left": left}

    def queue(self, view: View) -> np.ndarray:
        is_kind = view.kind != ALL
        items = self.items.loc[self._found.get(view.kind, [])] if is_kind else self.items
        chosen = ~items["reference"].to_numpy()
        for column, wanted in {"category": view.category, "split": view.split, "new": view.new}.items():
            if wanted:
                chosen = chosen & (items[column] == wanted).to_numpy()
        if view.search:
            chosen = chosen & items["path"].str.contains(view.search, case=False, regex=False).to_numpy()
        if view.undecided:
            chosen = chosen & ~items.index.isin(list(self.decisions))
        ids = items.index.to_numpy()[chosen]
        return ids[np.argsort(-self.probability[ids].fillna(-1).to_numpy(), kind="stable")]

    def cards(self, ids: Sequence[int] | np.ndarray) -> list[Json]:
        """`companions` are the ids of the images that a finding sets beside this one."""
        rows = self.items.loc[ids]
        return [self._card(row) for row in rows.itertuples()]

    def typical(self, category: str) -> list[int]:
        members = np.asarray(self._of_category.get(category, []), dtype=int)
        calmest = members[np.argsort(self.probability[members].to_numpy(), kind="stable")][
            : max(TYPICAL, len(members) // 2)
        ]
        plain = calmest[~np.isin(calmest, self._finding_items)]
        return plain[:: max(1, len(plain) // TYPICAL)][:TYPICAL].tolist()

    def decision(self, item: int) -> Json | None:
        made = self.decisions.get(item)
        return {"choice": made.choice.value, "to": made.to} if made else None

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
            "probability": None if np.isnan(probability) else round(probability, 4),
            "unjudged": row.unjudged,
            "suggestion": self._suggestions.get(item, "") if probability >= 0.1 else "",
            "findings": [self._described(item, *finding) for finding in findings],
            "survivor": item in self._copies,
            "decision": self.decision(item),
        }

    def _described(self, item: int, kind: str, other: int, related: str, detail: str) -> Json:
        if other == NO_ITEM:
            return {"kind": kind, "detail": sentence(self._kinds[kind], related, detail), "companions": []}
        copies = self._copies[other][:MOST_COMPANIONS] if kind == COPY.name else []
        return {
            "kind": kind,
            "detail": sentence(self._kinds[kind], without_place(related), detail),
            "companions": [other, *(copy for copy in copies if copy != item)],
        }
