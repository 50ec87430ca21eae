"""A clean run as the review page shows it: an overview, queues of images, and a card for each."""

import ntpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysgl.checks.copies import COPY
from raysgl.checks.evidence import Evidence
from raysgl.checks.findings import NO_IMAGE
from raysgl.checks.registry import all_kinds
from raysgl.decisions.decide import Outcome
from raysgl.decisions.log import Decision
from raysgl.decisions.tables import sentence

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
    """An image's id is its position in the evidence. `decisions` may change while this is in use."""

    def __init__(self, evidence: Evidence, outcome: Outcome, decisions: Mapping[int, Decision]) -> None:
        self.evidence, self.images, self.decisions = evidence, outcome.images, decisions
        self.probability = self.images["probability"].to_numpy()
        self._kinds = all_kinds()
        self._findings = outcome.findings[["kind", "other", "related", "detail"]].to_numpy(object)
        self._finding_images = outcome.findings["image"].to_numpy()
        self._found = {kind: rows["image"].to_numpy() for kind, rows in outcome.findings.groupby("kind")}
        self._of_category = self.images[self.images["readable"]].groupby("category").groups
        self._copies: dict[int, list[int]] = defaultdict(list)  # by survivor
        copies = outcome.findings[outcome.findings["kind"] == COPY.name]
        for copy, survivor in zip(copies["image"].tolist(), copies["other"].tolist(), strict=True):
            self._copies[survivor].append(copy)
        suggested = evidence.findings[(evidence.findings["related"] != "") & (evidence.findings["other"] == NO_IMAGE)]
        self._suggestions = dict(zip(suggested["image"].tolist(), suggested["related"].tolist(), strict=True))

    def overview(self, summary: Mapping[str, Any]) -> Json:
        own = self.images[~self.images["reference"]]
        has_finding = own.index.isin(self._finding_images)
        counts = own.assign(found=has_finding).groupby("category")["found"].agg(["size", "sum"])
        counts = counts.reindex(self.evidence.categories, fill_value=0)
        failures = [f"{name} failed: {message}" for name, message in summary["failed"].items()]
        return {
            "run": summary["id"],
            "name": summary["data"]["name"],
            "images": len(own),
            "new": int(own["new"].sum()),
            "skipped": summary.get("skipped", 0),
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
        left = {kind: int((~np.isin(images, decided)).sum()) for kind, images in self._found.items()}
        return {"decided": len(decided), "left": left}

    def queue(self, view: View) -> np.ndarray:
        is_kind = view.kind != ALL
        images = self.images.iloc[self._found.get(view.kind, [])] if is_kind else self.images
        chosen = ~images["reference"].to_numpy()
        for column, wanted in {"category": view.category, "split": view.split, "new": view.new}.items():
            if wanted:
                chosen = chosen & (images[column] == wanted).to_numpy()
        if view.search:
            chosen = chosen & images["path"].str.contains(view.search, case=False, regex=False).to_numpy()
        if view.undecided:
            chosen = chosen & ~images.index.isin(list(self.decisions))
        ids = images.index.to_numpy()[chosen]
        return ids[np.argsort(-np.nan_to_num(self.probability[ids], nan=-1), kind="stable")]

    def cards(self, ids: Sequence[int] | np.ndarray) -> list[Json]:
        """`companions` are the ids of the images that a finding sets beside this one."""
        rows = self.images.iloc[ids]
        return [self._card(row) for row in rows.itertuples()]

    def typical(self, category: str) -> list[int]:
        members = np.asarray(self._of_category.get(category, []), dtype=int)
        calmest = members[np.argsort(self.probability[members], kind="stable")][: max(TYPICAL, len(members) // 2)]
        plain = calmest[~np.isin(calmest, self._finding_images)]
        return plain[:: max(1, len(plain) // TYPICAL)][:TYPICAL].tolist()

    def decision(self, image: int) -> Json | None:
        made = self.decisions.get(image)
        return {"choice": made.choice.value, "to": made.to} if made else None

    def _card(self, row: Any) -> Json:
        image = int(row.Index)
        findings = self._findings[slice(*np.searchsorted(self._finding_images, [image, image + 1]))]
        probability = float(self.probability[image])
        return {
            "id": image,
            "path": _without_place(row.path),
            "content": row.content,
            "category": row.category,
            "split": row.split,
            "new": bool(row.new),
            "reference": bool(row.reference),
            "probability": None if np.isnan(probability) else round(probability, 4),
            "unjudged": row.unjudged,
            "suggestion": self._suggestions.get(image, "") if probability >= 0.1 else "",
            "findings": [self._described(image, *finding) for finding in findings],
            "survivor": image in self._copies,
            "decision": self.decision(image),
        }

    def _described(self, image: int, kind: str, other: int, related: str, detail: str) -> Json:
        if other == NO_IMAGE:
            return {"kind": kind, "detail": sentence(self._kinds[kind], related, detail), "companions": []}
        copies = self._copies[other][:MOST_COMPANIONS] if kind == COPY.name else []
        return {
            "kind": kind,
            "detail": sentence(self._kinds[kind], _without_place(related), detail),
            "companions": [other, *(copy for copy in copies if copy != image)],
        }


def _without_place(path: str) -> str:
    """A page is shared, so it does not say where on its maker's machine a file lies."""
    return (
        "/".join(path.replace("\\", "/").split("/")[-2:])
        if path.startswith("/") or ntpath.splitdrive(path)[0]
        else path
    )
