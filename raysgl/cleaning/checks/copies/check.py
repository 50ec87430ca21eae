"""Pictures that are there twice: `copy`, `look-alike`, `leak` and `conflict`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Check, Inspection
from raysgl.cleaning.checks.copies.relations import Related, find_related
from raysgl.cleaning.checks.copies.siblings import sibling_pairs
from raysgl.cleaning.checks.findings import Findings, Kind, Note, Report
from raysgl.data.copies.comparison import SAME, Relation
from raysgl.data.copies.groups import components
from raysgl.data.splits import TEST, TRAIN, VAL
from raysgl.errors import some_of

COPY = Kind(
    "copy", "The same picture as another, which is the one to keep", "It is a copy of {related}.", reason="a copy"
)
LOOK_ALIKE = Kind(
    "look-alike",
    "The same shot or scene as another, but something differs",
    "It is much like {related}, but something differs.",
)
LEAK = Kind(
    "leak", "A validation or test image that an earlier split has too", "The same shot is in another split: {related}."
)
CONFLICT = Kind(
    "conflict", "A copy of it is filed under another category", "The same picture is filed elsewhere too: {related}."
)

# Look-alikes are a category's nature if one linked set of them has this many, and this share, of its pictures.
SCENE_SIZE, SCENE_SHARE = 12, 0.3
SPLIT_ORDER = {"": 0, TRAIN: 0, VAL: 1, TEST: 2}
LOOK_ALIKE_SCORE = 0.8


@dataclass
class CopyReport(Report):
    copies: np.ndarray | None = None  # for each readable image, the position that stands for its copies
    alike_sets: np.ndarray | None = None  # and a number that it shares with its copies and its look-alikes


class CopyCheck(Check):
    kinds = (COPY, LOOK_ALIKE, LEAK, CONFLICT)

    def run(self, inspection: Inspection) -> CopyReport:
        related = find_related(inspection)
        images = inspection.readable.assign(group=related.representative, position=inspection.readable.index)
        links, scenes = _look_alike_links(related, images)
        look_alikes = _look_alikes(images, links)
        siblings = related.representative[sibling_pairs(inspection, images["split"].map(SPLIT_ORDER))]
        links = pd.concat([links, pd.DataFrame(siblings, columns=links.columns)])  # they are there on purpose
        leaks = _leaks(images, links)
        findings = [_copies(related), look_alikes, leaks, _conflicts(images)]
        notes = [*_leak_notes(images, leaks), *_scene_notes(scenes), *_limit_notes(inspection)]
        alike_sets = components(links.itertuples(index=False, name=None), len(images))[related.representative]
        return CopyReport(findings, notes, copies=related.representative, alike_sets=alike_sets)


def copies_and_look_alikes(inspection: Inspection) -> tuple[np.ndarray, np.ndarray]:
    report = inspection.report_of(CopyCheck)
    assert isinstance(report, CopyReport) and report.copies is not None and report.alike_sets is not None
    return report.copies, report.alike_sets


def _copies(related: Related) -> Findings:
    copies = np.flatnonzero(related.representative != np.arange(len(related.representative)))
    pairs = zip(related.representative[copies].tolist(), related.picture[copies].tolist(), strict=True)
    partial = [whole != part and related.relations.between(whole, part) != SAME for whole, part in pairs]
    return Findings(COPY, copies, other=related.representative[copies], partial=np.array(partial, dtype=bool))


def _look_alike_links(related: Related, images: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Pairs of groups, both ways round; and the categories where everything looks alike, whose pairs are left out."""
    pairs = related.representative[np.array(sorted(related.relations.having(Relation.ALIKE)), dtype=int).reshape(-1, 2)]
    links = pd.DataFrame(np.concatenate([pairs, pairs[:, ::-1]]), columns=["group", "other"]).drop_duplicates()
    links = links[links["group"] != links["other"]]
    pictures = images.drop_duplicates(["category", "group"])
    linked = components(links.itertuples(index=False, name=None), len(images))
    sizes = pictures.assign(linked=linked[pictures["group"]]).groupby(["category", "linked"]).size()
    shares = sizes / sizes.groupby("category").transform("sum")
    scenes = sizes.index[(sizes >= SCENE_SIZE) & (shares >= SCENE_SHARE)]
    is_listed = ~np.isin(linked[links["group"]], scenes.get_level_values("linked"))
    return links[is_listed], sorted(set(scenes.get_level_values("category")))


def _look_alikes(images: pd.DataFrame, links: pd.DataFrame) -> Findings:
    """Of each pair, the smaller gets the finding."""
    rank = np.argsort(np.lexsort([-images["size"], -images["pixels"]]))
    lesser = links[rank[links["group"]] > rank[links["other"]]]
    lesser = lesser.iloc[np.argsort(rank[lesser["other"]], kind="stable")].drop_duplicates("group")
    return Findings(LOOK_ALIKE, lesser["group"].to_numpy(), LOOK_ALIKE_SCORE, other=lesser["other"].to_numpy())


def _leaks(images: pd.DataFrame, links: pd.DataFrame) -> Findings:
    images = images.assign(order=images["split"].map(SPLIT_ORDER))
    earliest = images.sort_values("order", kind="stable").drop_duplicates("group").set_index("group")
    later = images.loc[images["order"] > 0, ["position", "group", "order"]]
    by_copy = later.assign(other=later["group"], score=1.0)
    pairs = pd.concat([by_copy, later.merge(links, on="group").assign(score=LOOK_ALIKE_SCORE)], ignore_index=True)
    sources = earliest.loc[pairs["other"]]
    pairs = pairs.assign(source=sources["position"].to_numpy())[sources["order"].to_numpy() < pairs["order"].to_numpy()]
    pairs = pairs.drop_duplicates("position")
    return Findings(LEAK, pairs["position"].to_numpy(), pairs["score"].to_numpy(), other=pairs["source"].to_numpy())


def _conflicts(images: pd.DataFrame) -> Findings:
    filings = images[images["category"] != ""].drop_duplicates(["group", "category"])
    filings = filings[filings.duplicated("group", keep=False)]
    next_filing = filings.groupby("group")["position"].transform(lambda positions: np.roll(positions, -1))
    found = images.merge(filings[["group", "category"]].assign(other=next_filing), on=["group", "category"])
    return Findings(CONFLICT, found["position"].to_numpy(), other=found["other"].to_numpy())


def _leak_notes(images: pd.DataFrame, leaks: Findings) -> list[Note]:
    leaked, sizes = images["split"].iloc[leaks.images].value_counts(), images["split"].value_counts()
    return [
        Note(
            "leaked",
            f"{leaked[split] / sizes[split]:.1%} of {split} has leaked: {leaked[split]} images are in an earlier "
            "split too. --kinds leak removes them.",
        )
        for split in (VAL, TEST)
        if split in leaked
    ]


def _scene_notes(categories: list[str]) -> list[Note]:
    listing = some_of(map(repr, categories), 8)
    message = f"Most pictures in {listing} look alike, as shots of one scene do. Only exact copies are listed there."
    return [Note("one-scene", message, categories)] if categories else []


def _limit_notes(inspection: Inspection) -> list[Note]:
    if not inspection.has_measures:
        message = "Not checked, without the pixels: look-alikes and poor pictures. Copies are nearly equal vectors."
    elif not inspection.has_files:
        message = "Not checked, without the image files: whether look-alikes are copies. Only equal files are."
    else:
        return []
    return [Note("not-checked", message)]
