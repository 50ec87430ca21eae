"""Which image each decision is about. A decision follows its file's content through a rename."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from raysgl.cleaning.decisions.boxes import with_box_contents
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.cleaning.decisions.typed_paths import with_listed_paths
from raysgl.data.items import is_box


class _Item(NamedTuple):
    id: int
    path: str
    category: str
    content: str
    is_box: bool


@dataclass
class Decided:
    """Decisions as they bear on a table of images."""

    by_item: dict[int, Decision] = field(default_factory=dict)
    notes: dict[int, Mapping[str, str]] = field(default_factory=dict)  # by image, decided or not
    unmatched: list[Decision] = field(default_factory=list)  # about images that are not here; they are kept
    ambiguous: list[Decision] = field(default_factory=list)  # among those: a copy that was to stay might be meant
    misdirected: list[Decision] = field(default_factory=list)  # or DATA has no such category to refile to

    def updated(self, later: "Decided") -> "Decided":
        unmatched = {decision.subject: decision for decision in [*self.unmatched, *later.unmatched]}
        overruled = {decision.subject for decision in later.by_item.values()}
        waiting = [decision for subject, decision in unmatched.items() if subject not in overruled]
        notes = self.notes | {item: {**self.notes.get(item, {}), **own} for item, own in later.notes.items()}
        ambiguous = self.ambiguous + later.ambiguous
        return Decided(self.by_item | later.by_item, notes, waiting, ambiguous, self.misdirected)

    def as_log(self, items: pd.DataFrame) -> list[Decision]:
        """Every decision under its image's present name.

        Undecided files with the same bytes are listed too, so that none is later taken for a renamed one.
        """
        contents = {decision.content for decision in [*self.by_item.values(), *self.unmatched] if decision.choice}
        log = [decision for decision in self.unmatched if decision.content in contents or decision.notes]
        waiting = {decision.subject for decision in log}
        for item in _listed(items[items["content"].isin(contents) | items.index.isin(list(self.notes))]):
            undecided = Decision(item.path, item.category, Choice.NONE, content=item.content)
            if undecided.subject not in waiting:
                decision = self.by_item.get(item.id, undecided)
                log.append(replace(decision, notes=self.notes.get(item.id, {})))
        return log


def match(
    decisions: Sequence[Decision], items: pd.DataFrame, categories: Collection[str], root: str | None = None
) -> Decided:
    """First the path says which image is meant, and then the content. `categories` are all of DATA's."""
    decided = Decided()
    if not decisions:
        return decided
    decisions = with_listed_paths(decisions, items["path"], root)
    decisions = with_box_contents(decisions, items)
    by_path, by_content = _indexes(decisions, items)
    categories = set(categories)
    named: set[int] = set()
    renamed = []
    for decision in decisions:
        exact = [item for item in by_path[decision.path] if _is_about(decision, item)]
        named.update(item.id for item in exact)
        _record(decided, decision, exact, categories)
        if not exact:
            renamed.append(decision)

    # If a copy that was to stay is not at its path, any file with its bytes may be that one.
    lost_keeps = {decision.content for decision in renamed if decision.path and decision.choice is not Choice.REJECT}
    for decision in renamed:
        candidates = [item for item in by_content[decision.content] if item.id not in named]
        meant = _best_candidates(decision, candidates, categories)
        is_one_of_several = len(meant) > 1 and decision.choice in (Choice.REJECT, Choice.REFILE)
        may_be_kept = bool(meant) and decision.choice is Choice.REJECT and decision.content in lost_keeps
        if decision.path and (is_one_of_several or may_be_kept):
            meant = _by_name_alone(decision, meant, renamed)
            if not meant:
                decided.ambiguous.append(decision)
        _record(decided, decision, meant, categories)
        if not meant:
            decided.unmatched.append(decision)
    return decided


def _by_name_alone(decision: Decision, items: list[_Item], renamed: list[Decision]) -> list[_Item]:
    """When a folder is renamed, its files keep their names. That tells copies apart, if no two shared one."""
    name = posixpath.basename(decision.path)
    twins = [other for other in renamed if other.content == decision.content and other is not decision]
    found = [item for item in items if posixpath.basename(item.path) == name]
    is_clear = len(found) == 1 and all(posixpath.basename(twin.path) != name for twin in twins)
    return found if is_clear else []


def _indexes(
    decisions: Sequence[Decision], items: pd.DataFrame
) -> tuple[dict[str, list[_Item]], dict[str, list[_Item]]]:
    has_path = items["path"].isin({decision.path for decision in decisions})
    has_content = items["content"].isin({decision.content for decision in decisions})
    by_path, by_content = defaultdict(list), defaultdict(list)
    for item in _listed(items[(has_path | has_content) & ~items["reference"]]):
        by_path[item.path].append(item)
        by_content[item.content].append(item)
    return by_path, by_content


def _listed(items: pd.DataFrame) -> list[_Item]:
    columns = [items[name].tolist() for name in ("path", "category", "content")]
    return [_Item(*values) for values in zip(items.index.tolist(), *columns, is_box(items).tolist(), strict=True)]


def _is_about(decision: Decision, item: _Item) -> bool:
    is_meant = decision.content == item.content if decision.content else not item.is_box
    return is_meant and decision.category in ("", item.category)


def _best_candidates(decision: Decision, candidates: list[_Item], categories: Collection[str]) -> list[_Item]:
    """Filed elsewhere, an image is a new question, unless the decision sent it there or its category was renamed."""
    name = posixpath.basename(decision.path)
    found = [item for item in candidates if decision.category in ("", item.category)]
    if not found and decision.choice is Choice.REFILE:
        found = [item for item in candidates if item.category == decision.to]
    if not found and decision.category not in categories:
        is_harmless = decision.choice is Choice.KEEP or not decision.path
        found = [item for item in candidates if is_harmless or posixpath.basename(item.path) == name]
    return [item for item in found if posixpath.basename(item.path) == name] or found


def _record(decided: Decided, decision: Decision, items: list[_Item], categories: Collection[str]) -> None:
    if decision.notes:
        decided.notes |= {item.id: decision.notes for item in items}
    if not decision.choice:
        return
    if items and decision.choice is Choice.REFILE and decision.to not in categories:
        decided.unmatched.append(decision)
        decided.misdirected.append(decision)
        return
    for item in items:
        made = replace(decision, path=item.path, category=item.category, content=item.content)
        if made.choice is Choice.REFILE and made.to == item.category:
            made = replace(made, choice=Choice.KEEP, to="")
        decided.by_item[item.id] = made
