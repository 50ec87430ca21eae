"""A run under review. RUN/decisions.csv is the truth: it is written before any answer, and read again if it changes."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from raysgl.cleaning.cleaned import Choices, open_cleaned
from raysgl.cleaning.current import list_again
from raysgl.cleaning.decisions.decide import Action, decide
from raysgl.cleaning.decisions.learning import probabilities_after
from raysgl.cleaning.decisions.log import Choice, Decision, write_log
from raysgl.cleaning.outputs import emptied_categories
from raysgl.cleaning.review.catalogue import Catalogue, Json, View
from raysgl.cleaning.review.thumbnails import stored_thumbnails
from raysgl.compute.progress import Progress
from raysgl.data.sources import Source
from raysgl.errors import RaysglError, unknown
from raysgl.numerics import blocks, unit_rows
from raysgl.runs.files import DECISIONS, EVIDENCE, QUARANTINE
from raysgl.runs.matrix import FEATURES, read_matrix
from raysgl.sampling import digest
from raysgl.urls import HIDDEN, is_url

SIMILAR = 48


@dataclasses.dataclass(frozen=True)
class Change:
    id: int
    choice: Choice  # NONE takes a decision back
    to: str = ""


class Review:
    def __init__(self, location: str, data: Source | None = None) -> None:
        self.location, self.data = location, data
        with open_cleaned(location, Progress(), writing=False) as cleaned:
            self.cleaned, self.run = cleaned, cleaned.run
            self._stamps = self._current_stamps()
            self.decided = cleaned.decided()
            outcome = decide(cleaned.evidence, self.decided.by_item, cleaned.policy())
        self.catalogue = Catalogue(cleaned.evidence, outcome, self.decided.by_item)
        self.version = digest(cleaned.summary["id"], cleaned.summary["data"]["fingerprint"], len(outcome.items))
        self._log = {decision.subject: decision for decision in self.decided.as_log(outcome.items)}
        twins = outcome.items[outcome.items.duplicated("content", keep=False)]
        self._twins = twins.groupby("content").groups  # the ids of files with the same bytes
        self._is_ranked = False
        self.has_unwritten_tables = False

    def is_stale(self) -> bool:
        """Whether another command has changed the run."""
        return self._current_stamps() != self._stamps

    def queue(self, view: View) -> np.ndarray:
        if not self._is_ranked and self.decided.by_item and self._features is not None:
            learned = probabilities_after(self.cleaned.evidence, self._rows, self.decided.by_item)
            self.catalogue.probability = learned.reindex(self.catalogue.items.index).fillna(self.catalogue.probability)
        self._is_ranked = True
        return self.catalogue.queue(view)

    def similar(self, item: int) -> np.ndarray:
        """Undecided images, the most like this one first."""
        ids = self.catalogue.items.index
        if self._features is None or (row := ids.get_loc(item)) >= len(self._features):
            return np.empty(0, dtype=int)
        wanted = unit_rows(self._rows(np.array([row])))[0]
        parts = [unit_rows(part.astype(np.float32)) @ wanted for part in blocks(self._features, 8192)]
        likeness = pd.Series(np.concatenate(parts), ids[: len(self._features)])
        return likeness.drop([item, *self.decided.by_item], errors="ignore").nlargest(SIMILAR).index.to_numpy()

    def change(self, changes: Sequence[Change]) -> None:
        decisions = {change.id: self._decision(change) for change in changes}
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

    def plan(self, choices: Choices) -> Json:
        outcome = self.cleaned.outcome(self.decided, self.cleaned.policy(choices))
        steps = defaultdict(list)
        for action in (Action.REMOVE, Action.REFILE):
            for why, rows in outcome.with_action(action).groupby("why"):
                steps[action.value].append({"why": why, "count": len(rows), "examples": rows.index[:12].tolist()})
        can_move = self.cleaned.can_move_files
        return {
            "remove": steps[Action.REMOVE.value],
            "refile": steps[Action.REFILE.value],
            "staying": len(outcome.staying),
            "emptied": emptied_categories(outcome),
            "canMove": can_move,
            "moved": len(self.cleaned.record().moves) if can_move else 0,
            "exportTo": os.path.abspath("cleaned"),
        }

    def location_of(self, item: int) -> str | None:
        return self._locate(self.catalogue.items["path"].at[item]) if self._locate else None

    def stored_thumbnail(self, item: int) -> bytes:
        """For a picture whose file cannot be reached."""
        return self._thumbnails.get(self.catalogue.items["content"].at[item], b"")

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
            raise RaysglError("That image is not one of this run's.")
        undecided = self._undecided(change.id)
        if change.choice is not Choice.REFILE:
            return dataclasses.replace(undecided, choice=change.choice)
        if change.to not in categories:
            raise unknown("category", change.to, categories)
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
