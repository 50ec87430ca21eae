"""A decision is about a picture, so it follows one that is saved again, or downloaded again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.copies.check import COPY
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.cleaning.decisions.matching import Decided, match
from raysgl.data.pixels import measures


@dataclass(frozen=True)
class EarlierRun:
    """What a run knew of its images when the decisions were made."""

    items: pd.DataFrame  # of its evidence, by their rows in `measures`
    categories: list[str]
    measures: np.ndarray | None  # a row for each readable image
    root: str | None

    def completed(self, decisions: Sequence[Decision]) -> list[Decision]:
        """With each image's content, and with its undecided twins, which a typed file lacks."""
        return match(decisions, self.items, self.categories, self.root).as_log(self.items)


def with_new_contents(
    decisions: Sequence[Decision], earlier: EarlierRun, items: pd.DataFrame, measured: np.ndarray | None
) -> list[Decision]:
    """Decisions on pictures that now have other bytes. `measured` has a row for each of `items`, by its index."""
    if measured is None or earlier.measures is None or earlier.measures.shape[1] != measures.SIZE:
        return list(decisions)
    known = earlier.items[earlier.items["readable"]]
    new_files = items[~items["content"].isin(earlier.items["content"]) & (items.get("frames", 1) == 1)]
    if new_files.empty or measured.shape[1] != measures.SIZE:
        return list(decisions)
    finder = _ResavedFinder(known, earlier.measures, new_files, measured)
    unchanged = set(zip(items["path"].tolist(), items["content"].tolist(), strict=True))
    contents = set(items["content"].tolist())
    followed = []
    for decision in decisions:
        content = ""
        if (decision.path, decision.content) not in unchanged:
            content = finder.at_its_path(decision) or ("" if decision.content in contents else finder.renamed(decision))
        followed.append(replace(decision, content=content or decision.content))
    return followed


class _ResavedFinder:
    """Finds the file that a picture was saved as. Saving changes its bytes, and neither its size nor its looks."""

    def __init__(
        self, known: pd.DataFrame, old_measures: np.ndarray, new_files: pd.DataFrame, new_measures: np.ndarray
    ) -> None:
        self._known, self._old_measures, self._new_files, self._new_measures = (
            known,
            old_measures,
            new_files,
            new_measures,
        )
        self._rows = dict(zip(known["content"].tolist(), known.index.tolist(), strict=True))
        self._by_path = new_files.groupby("path").groups
        self._known_by_size = known.groupby("pixels").groups
        self._new_files_by_size = new_files[~new_files["path"].isin(known["path"])].groupby("pixels").groups

    def at_its_path(self, decision: Decision) -> str:
        if (row := self._rows.get(decision.content)) is None or decision.path not in self._by_path:
            return ""
        there = self._new_files.loc[self._by_path[decision.path]]
        there = there[there["pixels"] == self._known["pixels"][row]]
        return next(iter(self._look_alikes(row, there, self._new_measures)), "")

    def renamed(self, decision: Decision) -> str:
        """Only for a picture that nothing else looked like, since pages of one form have the same measures."""
        if (row := self._rows.get(decision.content)) is None:
            return ""
        size = self._known["pixels"][row]
        found = self._look_alikes(row, self._new_files.loc[self._new_files_by_size.get(size, [])], self._new_measures)
        if (
            len(found) != 1
            or len(self._look_alikes(row, self._known.loc[self._known_by_size[size]], self._old_measures)) > 1
        ):
            return ""
        return found.pop()

    def _look_alikes(self, row: int, items: pd.DataFrame, measured: np.ndarray) -> set[str]:
        return set(items["content"][measures.look_the_same(self._old_measures[row], measured, items.index.to_numpy())])


def new_images(items: pd.DataFrame, earlier: pd.DataFrame) -> pd.Series:
    """Those with new bytes, and further files with known ones. A file that was only renamed is not new."""
    own = items[~items["reference"]]
    counts = earlier["content"][~earlier["reference"]].value_counts()
    has_grown = own["content"].map(own["content"].value_counts()) > own["content"].map(counts).fillna(0)
    is_as_it_was = (own["path"] + own["content"]).isin(earlier["path"] + earlier["content"])
    return (has_grown & ~is_as_it_was).reindex(items.index, fill_value=False)


def extend_to_new_copies(decided: Decided, evidence: Evidence, is_new: pd.Series) -> None:
    """A picture that was rejected or refiled, and has been fetched again, is rejected or refiled again.

    That holds only where the decision was about the picture: none of its copies in the category was left to stay.
    A larger copy may mend what was wrong, and is a new question.
    """
    copies = evidence.findings[evidence.findings["kind"] == COPY.name]
    groups = pd.concat([pd.Series(copies["other"].to_numpy(), copies[side].to_numpy()) for side in ("item", "other")])
    groups = groups[~groups.index.duplicated()]
    groups = groups[groups.isin(groups[groups.index.isin(list(decided.by_item))])]
    members = evidence.items.loc[groups.index].assign(group=groups, is_new=is_new)
    lost_keeps = {decision.content for decision in decided.unmatched if decision.choice is not Choice.REJECT}
    for _, group in members.groupby(["group", "category"]):
        known = group[~group["is_new"]]
        made = [decided.by_item.get(item) for item in known.index]
        verdicts = {(decision.choice, decision.to) if decision else (Choice.KEEP, "") for decision in made}
        if len(verdicts) != 1 or not lost_keeps.isdisjoint(group["content"]):
            continue
        choice, to = verdicts.pop()
        new_files = group[group["is_new"] & (group["pixels"] <= known["pixels"].max())]
        for item in new_files.itertuples() if choice is not Choice.KEEP else ():
            decided.by_item.setdefault(item.Index, Decision(item.path, item.category, choice, to, item.content))
