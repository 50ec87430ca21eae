"""Which image each decision is about. A decision follows its file's content through a rename."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from raysgl.decisions.log import Choice, Decision
from raysgl.decisions.typed_paths import with_listed_paths


class _Image(NamedTuple):
    position: int
    path: str
    category: str
    content: str


@dataclass
class Decided:
    """Decisions as they bear on a table of images."""

    by_image: dict[int, Decision] = field(default_factory=dict)
    notes: dict[int, Mapping[str, str]] = field(default_factory=dict)  # by image, decided or not
    unmatched: list[Decision] = field(default_factory=list)  # about images that are not here; they are kept
    ambiguous: list[Decision] = field(default_factory=list)  # among those: a copy that was to stay might be meant
    misdirected: list[Decision] = field(default_factory=list)  # or DATA has no such category to refile to

    def updated(self, later: "Decided") -> "Decided":
        unmatched = {decision.subject: decision for decision in [*self.unmatched, *later.unmatched]}
        overruled = {decision.subject for decision in later.by_image.values()}
        waiting = [decision for subject, decision in unmatched.items() if subject not in overruled]
        notes = self.notes | {image: {**self.notes.get(image, {}), **own} for image, own in later.notes.items()}
        ambiguous = self.ambiguous + later.ambiguous
        return Decided(self.by_image | later.by_image, notes, waiting, ambiguous, self.misdirected)

    def as_log(self, images: pd.DataFrame) -> list[Decision]:
        """Every decision under its image's present name.

        Undecided files with the same bytes are listed too, so that none is later taken for a renamed one.
        """
        contents = {decision.content for decision in [*self.by_image.values(), *self.unmatched] if decision.choice}
        log = [decision for decision in self.unmatched if decision.content in contents or decision.notes]
        waiting = {decision.subject for decision in log}
        for image in _listed(images[images["content"].isin(contents) | images.index.isin(list(self.notes))]):
            undecided = Decision(image.path, image.category, Choice.NONE, content=image.content)
            if undecided.subject not in waiting:
                decision = self.by_image.get(image.position, undecided)
                log.append(replace(decision, notes=self.notes.get(image.position, {})))
        return log


def match(
    decisions: Sequence[Decision], images: pd.DataFrame, categories: Collection[str], root: str | None = None
) -> Decided:
    """First the path says which image is meant, and then the content. `categories` are all of DATA's."""
    decided = Decided()
    if not decisions:
        return decided
    decisions = with_listed_paths(decisions, images["path"], root)
    by_path, by_content = _indexes(decisions, images)
    categories = set(categories)
    named: set[int] = set()
    renamed = []
    for decision in decisions:
        exact = [image for image in by_path[decision.path] if _agrees(decision, image)]
        named.update(image.position for image in exact)
        _enter(decided, decision, exact, categories)
        if not exact:
            renamed.append(decision)

    # If a copy that was to stay is not at its path, any file with its bytes may be that one.
    lost_stayers = {decision.content for decision in renamed if decision.path and decision.choice is not Choice.REJECT}
    for decision in renamed:
        candidates = [image for image in by_content[decision.content] if image.position not in named]
        meant = _meant(decision, candidates, categories)
        is_one_of_several = len(meant) > 1 and decision.choice in (Choice.REJECT, Choice.REFILE)
        may_be_a_stayer = bool(meant) and decision.choice is Choice.REJECT and decision.content in lost_stayers
        if decision.path and (is_one_of_several or may_be_a_stayer):
            meant = _by_name_alone(decision, meant, renamed)
            if not meant:
                decided.ambiguous.append(decision)
        _enter(decided, decision, meant, categories)
        if not meant:
            decided.unmatched.append(decision)
    return decided


def _by_name_alone(decision: Decision, images: list[_Image], renamed: list[Decision]) -> list[_Image]:
    """When a folder is renamed, its files keep their names. That tells copies apart, if no two shared one."""
    name = posixpath.basename(decision.path)
    twins = [other for other in renamed if other.content == decision.content and other is not decision]
    found = [image for image in images if posixpath.basename(image.path) == name]
    is_clear = len(found) == 1 and all(posixpath.basename(twin.path) != name for twin in twins)
    return found if is_clear else []


def _indexes(
    decisions: Sequence[Decision], images: pd.DataFrame
) -> tuple[dict[str, list[_Image]], dict[str, list[_Image]]]:
    has_path = images["path"].isin({decision.path for decision in decisions})
    has_content = images["content"].isin({decision.content for decision in decisions})
    by_path, by_content = defaultdict(list), defaultdict(list)
    for image in _listed(images[(has_path | has_content) & ~images["reference"]]):
        by_path[image.path].append(image)
        by_content[image.content].append(image)
    return by_path, by_content


def _listed(images: pd.DataFrame) -> list[_Image]:
    columns = [images[name].tolist() for name in ("path", "category", "content")]
    return [_Image(*values) for values in zip(images.index.tolist(), *columns, strict=True)]


def _agrees(decision: Decision, image: _Image) -> bool:
    return decision.content in ("", image.content) and decision.category in ("", image.category)


def _meant(decision: Decision, candidates: list[_Image], categories: Collection[str]) -> list[_Image]:
    """Filed elsewhere, an image is a new question, unless the decision sent it there or its category was renamed."""
    name = posixpath.basename(decision.path)
    found = [image for image in candidates if decision.category in ("", image.category)]
    if not found and decision.choice is Choice.REFILE:
        found = [image for image in candidates if image.category == decision.to]
    if not found and decision.category not in categories:
        is_harmless = decision.choice is Choice.KEEP or not decision.path
        found = [image for image in candidates if is_harmless or posixpath.basename(image.path) == name]
    return [image for image in found if posixpath.basename(image.path) == name] or found


def _enter(decided: Decided, decision: Decision, images: list[_Image], categories: Collection[str]) -> None:
    if decision.notes:
        decided.notes |= {image.position: decision.notes for image in images}
    if not decision.choice:
        return
    if images and decision.choice is Choice.REFILE and decision.to not in categories:
        decided.unmatched.append(decision)
        decided.misdirected.append(decision)
        return
    for image in images:
        made = replace(decision, path=image.path, category=image.category, content=image.content)
        if made.to == image.category:
            made = replace(made, choice=Choice.KEEP, to="")
        decided.by_image[image.position] = made
