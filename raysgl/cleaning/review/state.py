"""A run under review. RUN/decisions.csv is the truth: it is written before any answer, and read again if it changes."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.cleaned import Choices, disk_of, open_cleaned
from raysgl.cleaning.current import list_again
from raysgl.cleaning.decisions.decide import decide
from raysgl.cleaning.decisions.learning import probabilities_after
from raysgl.cleaning.decisions.log import Choice, Decision, write_log
from raysgl.cleaning.decisions.survivors import Disk
from raysgl.cleaning.review.catalogue import Catalogue, View, has_area
from raysgl.cleaning.review.standing import Foresight, Json, standings
from raysgl.cleaning.review.thumbnails import stored_thumbnails
from raysgl.compute.progress import Progress
from raysgl.data.annotations import CORNERS, NO_BOX, Corners
from raysgl.data.items import box_vectors, is_box, is_proposal
from raysgl.data.sources import Source
from raysgl.errors import RaysglError, unknown
from raysgl.numerics import blocks, unit_rows
from raysgl.runs.files import DECISIONS, EVIDENCE, QUARANTINE
from raysgl.runs.matrix import FEATURES, read_matrix
from raysgl.sampling import digest
from raysgl.urls import HIDDEN, is_url

SIMILAR = 48


class RefusedError(RaysglError):
    """A change that can never be made. After any other error, the page tries again."""


@dataclasses.dataclass(frozen=True)
class Change:
    id: int
    choice: Choice = Choice.NONE  # which takes a decision back
    to: str = ""
    corners: Corners | None = None  # of a proposed box, if they were dragged
    step: str = ""  # names the key that was pressed. A change that comes twice is made once
    undoes: str = ""  # in place of a choice: back to before that step, unless it was decided otherwise since


class Made(NamedTuple):
    before: Decision
    after: Decision


History = dict[tuple[str, int], Made]  # by step and item


class Review:
    def __init__(self, location: str, data: Source | None = None) -> None:
        self.location, self.data = location, data
        with open_cleaned(location, Progress(), writing=False) as cleaned:
            self.cleaned, self.run = cleaned, cleaned.run
            self._stamps = self._current_stamps()
            self.decided = cleaned.decided()
            outcome = decide(cleaned.evidence, self.decided.by_item, cleaned.policy())
        self.catalogue = Catalogue(cleaned.evidence, outcome, self.decided.by_item)
        self.version = digest(cleaned.summary["id"], cleaned.summary.get("basis"), outcome.threshold)
        self._log = {decision.subject: decision for decision in self.decided.as_log(outcome.items)}
        twins = outcome.items[outcome.items.duplicated("content", keep=False)]
        self._twins = twins.groupby("content").groups  # the ids of files with the same bytes
        self._is_ranked = False
        self.has_unwritten_tables = False

    def is_stale(self) -> bool:
        """Whether another command has changed the run."""
        return self._current_stamps() != self._stamps

    def overview(self) -> Json:
        overview, root = self.catalogue.overview(self.cleaned.summary), self.cleaned.root
        if root and self.data is None and not is_url(root) and not os.path.exists(root):
            overview["notes"].append(
                f"DATA is no longer at {root}, so only stored thumbnails are shown, and nothing can be exported. "
                "Put it back, or start raysgl review with --data."
            )
        return overview | {"version": self.version}

    def standings(self, ids: Sequence[int], choices: Choices) -> dict[int, Json]:
        """Of those that the run still has."""
        known = [item for item in dict.fromkeys(ids) if item in self.catalogue.items.index]
        if not known:
            return {}
        outcome = self._foresight.outcome(known, self.decided.by_item, self.cleaned.policy(choices))
        return standings(outcome, known, self.decided.by_item)

    def cards(self, ids: Sequence[int], choices: Choices) -> list[Json]:
        found = self.standings(ids, choices)
        return [card | found[card["id"]] for card in self.catalogue.cards(list(found))]

    def queue(self, view: View, seen: Sequence[int] = ()) -> np.ndarray:
        if not self._is_ranked and self.decided.by_item and self._features is not None:
            learned = probabilities_after(self.cleaned.evidence, self._rows, self.decided.by_item)
            self.catalogue.probability = learned.reindex(self.catalogue.items.index).fillna(self.catalogue.probability)
        self._is_ranked = True
        return self.catalogue.queue(view, seen)

    def similar(self, item: int, seen: Sequence[int] = ()) -> np.ndarray:
        """Undecided pictures, or boxes, the most like this one first."""
        items = self.catalogue.items
        features = self._features
        if is_box(items)[row := items.index.get_loc(item)]:
            items = items[(is_proposal(items) == is_proposal(items)[row]) & (items["vector"] != b"")]
            features = box_vectors(items) if item in items.index else None
        if features is None or (row := items.index.get_loc(item)) >= len(features):
            return np.empty(0, dtype=int)
        wanted = unit_rows(features[[row]].astype(np.float32))[0]
        parts = [unit_rows(part.astype(np.float32)) @ wanted for part in blocks(features, 8192)]
        likeness = pd.Series(np.concatenate(parts), items.index[: len(features)])
        likeness = likeness.drop([item, *seen, *self.decided.by_item], errors="ignore")
        return likeness.nlargest(max(SIMILAR - len(seen), 0)).index.to_numpy()

    def change(self, changes: Sequence[Change], history: History) -> list[int]:
        """In order, and all or none. Gives the items that could not be undone."""
        decisions: dict[int, Decision] = {}
        made: History = {}
        overruled = []
        for change in changes:
            if (change.step, change.id) in history:
                continue
            new = self._decision(change)
            before = (
                decisions.get(change.id) or self.decided.by_item.get(change.id) or self._decision(Change(change.id))
            )
            if change.undoes:
                undone = made.get((change.undoes, change.id)) or history.get((change.undoes, change.id))
                if undone is None or undone.after != before:
                    overruled += [change.id] if undone else []
                    continue
                new = undone.before
            decisions[change.id] = new
            if change.step:
                made[change.step, change.id] = Made(before, new)
        self._save(decisions)
        history |= made
        return overruled

    def _save(self, decisions: dict[int, Decision]) -> None:
        log = dict(self._log)
        for decision in decisions.values():
            earlier = log.pop(decision.subject, decision)
            log[decision.subject] = dataclasses.replace(decision, notes=earlier.notes)
            for twin in self._twins.get(decision.content, ()):
                marker = self._undecided(twin)
                log.setdefault(marker.subject, marker)
        needed = {decision.content for decision in log.values() if decision.choice}
        log = {subject: decision for subject, decision in log.items() if decision.content in needed or decision.notes}
        with self.run.locked():
            write_log(self.run, list(log.values()))
        self._log, self._stamps = log, self._current_stamps()
        for item, decision in decisions.items():
            self.decided.by_item.pop(item, None)
            if decision.choice:
                self.decided.by_item[item] = decision
        self._is_ranked, self.has_unwritten_tables = False, True

    def write_tables(self) -> None:
        with self.run.locked():
            if not self.is_stale():  # else another command has written them
                self.cleaned.refresh(self.decided)
        self.has_unwritten_tables = False

    def location_of(self, item: int) -> str | None:
        return self._locate(self.catalogue.items["path"].at[item]) if self._locate else None

    def stored_thumbnail(self, item: int) -> bytes:
        """For a picture whose file cannot be reached."""
        return self._thumbnails.get(self.catalogue.items["content"].at[item], b"")

    @cached_property
    def _foresight(self) -> Foresight:
        locate, root = self.cleaned.locator(), self.cleaned.root

        def look_at_disk(part: Evidence) -> Disk:
            return disk_of(part, locate, root)

        return Foresight(self.cleaned.evidence, self.cleaned.policy(), look_at_disk)

    @cached_property
    def _thumbnails(self) -> dict[str, bytes]:
        return stored_thumbnails(self.run)

    @cached_property
    def _locate(self) -> Callable[[str], str] | None:
        """A run stores no secret, so a DATA whose addresses have any is listed again."""
        has_secrets = self.catalogue.items["path"].str.contains(HIDDEN, regex=False).any()
        origin = self.cleaned.origin
        if self.data is None and origin and not has_secrets and HIDDEN not in origin.root:
            return self.cleaned.locator()
        try:
            return list_again(self.cleaned, self.data).locate
        except RaysglError:
            return None

    @cached_property
    def _features(self) -> np.ndarray | None:
        return read_matrix(self.run, FEATURES, int(self.catalogue.items["readable"].sum()))

    def _rows(self, rows: np.ndarray) -> np.ndarray:
        assert self._features is not None
        return np.asarray(self._features[rows], dtype=np.float32)

    def _decision(self, change: Change) -> Decision:
        items, categories = self.catalogue.items, self.cleaned.evidence.categories
        if change.id not in items.index or items["reference"].at[change.id]:
            raise RefusedError("That picture is not in the run any more, so nothing was saved.")
        undecided = self._undecided(change.id)
        if "box" in items and not np.isnan(items["left"].at[change.id]):
            undecided = dataclasses.replace(undecided, place=_place(items.loc[change.id], change.corners))
            if change.choice is Choice.REFILE and not has_area(items.loc[change.id]):
                raise RefusedError("That line is no box, so it cannot have a class. Remove it, or mend its file.")
        elif "box" in items and change.choice is Choice.REFILE:
            raise RefusedError("Here the classes belong to the boxes, so a picture cannot be refiled.")
        if change.choice is not Choice.REFILE:
            return dataclasses.replace(undecided, choice=change.choice)
        if change.to not in categories:
            raise RefusedError(str(unknown("category", change.to, categories)))
        if change.to == undecided.category:
            return dataclasses.replace(undecided, choice=Choice.KEEP)
        return dataclasses.replace(undecided, choice=change.choice, to=change.to)

    def _undecided(self, item: int) -> Decision:
        path, category, content = (self.catalogue.items[key].at[item] for key in ("path", "category", "content"))
        return Decision(path, category, Choice.NONE, content=content)

    def _current_stamps(self) -> list[object]:
        if is_url(self.run.location):
            return [self.run.exists(DECISIONS) and self.run.read(DECISIONS)]
        paths = [self.run.path(name) for name in (DECISIONS, EVIDENCE, QUARANTINE)]
        return [os.path.exists(path) and (os.stat(path).st_mtime_ns, os.stat(path).st_ino) for path in paths]


def _place(box: pd.Series, dragged: Corners | None) -> tuple[str, ...]:
    """The cells that say where it is. Only a proposal can be moved."""
    if box["box"] != NO_BOX:
        return str(box["box"]), *(f"{corner:g}" for corner in box[CORNERS])
    left, top, right, bottom = np.clip(dragged or tuple(box[CORNERS]), 0, [box["width"], box["height"]] * 2).round(1)
    if not (right > left and bottom > top):
        raise RefusedError("That box has no area, so it was not saved.")
    return "", *(f"{corner:g}" for corner in (left, top, right, bottom))
