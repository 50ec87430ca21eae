"""A run under review. RUN/decisions.csv is the truth: it is written before any answer, and read again if it changes."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from raysgl.checks.evidence import EVIDENCE
from raysgl.data.sources import Source
from raysgl.decisions.decide import Action, decide
from raysgl.decisions.learning import Learner
from raysgl.decisions.log import Choice, Decision, write_log
from raysgl.decisions.tables import emptied_categories
from raysgl.errors import RaysglError, unknown
from raysgl.numerics import blocks, unit_rows
from raysgl.progress import Progress
from raysgl.report.catalogue import Catalogue, Json, View
from raysgl.report.thumbnails import stored_thumbnails
from raysgl.sampling import digest
from raysgl.storage.files import is_url
from raysgl.storage.lock import locked
from raysgl.storage.matrix import FEATURES, read_matrix
from raysgl.storage.run import DECISIONS, QUARANTINE
from raysgl.urls import HIDDEN
from raysgl.workflows.cleaned import keep_format_1_decisions, open_cleaned
from raysgl.workflows.current import list_again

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
            outcome = decide(cleaned.evidence, self.decided.by_image, cleaned.policy())
        self.catalogue = Catalogue(cleaned.evidence, outcome, self.decided.by_image)
        self.version = digest(cleaned.summary["id"], cleaned.summary["data"]["fingerprint"], len(outcome.images))
        self._log = {decision.subject: decision for decision in self.decided.as_log(outcome.images)}
        self._contents = outcome.images["content"].factorize()[0]
        self._has_twin = np.bincount(self._contents)[self._contents] > 1
        self._is_ranked = False
        self.has_unwritten_tables = False

    def is_stale(self) -> bool:
        """Whether another command has changed the run."""
        return self._current_stamps() != self._stamps

    def queue(self, view: View) -> np.ndarray:
        if not self._is_ranked and self.decided.by_image and self._features is not None:
            learned = self._learner.probabilities(self.decided.by_image)
            self.catalogue.probability = np.where(np.isnan(learned), self.catalogue.probability, learned)
        self._is_ranked = True
        return self.catalogue.queue(view)

    def similar(self, image: int) -> np.ndarray:
        """Undecided images, the most like this one first."""
        if self._features is None or image >= len(self._features):
            return np.empty(0, dtype=int)
        wanted = unit_rows(self._rows(np.array([image])))[0]
        likeness = np.concatenate(
            [unit_rows(part.astype(np.float32)) @ wanted for part in blocks(self._features, 8192)]
        )
        likeness[[image, *(other for other in self.decided.by_image if other < len(likeness))]] = -np.inf
        order = np.argsort(-likeness)[:SIMILAR]
        return order[np.isfinite(likeness[order])]

    def change(self, changes: Sequence[Change]) -> None:
        decisions = {change.id: self._decision(change) for change in changes}
        log = dict(self._log)
        for image, decision in decisions.items():
            earlier = log.pop(decision.subject, decision)
            log[decision.subject] = dataclasses.replace(decision, notes=earlier.notes)
            for twin in self._twins(image):
                marker = self._undecided(twin)
                log.setdefault(marker.subject, marker)
        needed = {decision.content for decision in log.values() if decision.choice}
        log = {subject: decision for subject, decision in log.items() if decision.content in needed or decision.notes}
        with locked(self.run.location):
            if not self.run.exists(EVIDENCE):
                keep_format_1_decisions(self.run)
                self.cleaned.refresh(self.decided)
            write_log(self.run, list(log.values()))
        self._log, self._stamps = log, self._current_stamps()
        for image, decision in decisions.items():
            self.decided.by_image.pop(image, None)
            if decision.choice:
                self.decided.by_image[image] = decision
        self._is_ranked, self.has_unwritten_tables = False, True

    def write_tables(self) -> None:
        with locked(self.run.location):
            self.cleaned.refresh(self.decided)
        self.has_unwritten_tables = False

    def plan(self, *, refile: bool, kinds: list[str]) -> Json:
        outcome = self.cleaned.outcome(self.decided, self.cleaned.policy(refile=refile, kinds=kinds))
        steps = defaultdict(list)
        for action in (Action.REMOVE, Action.REFILE):
            for why, rows in outcome.with_action(action).groupby("why"):
                steps[action.value].append({"why": why, "count": len(rows), "examples": rows.index[:12].tolist()})
        staying = (outcome.images["action"] != Action.REMOVE.value) & outcome.images["readable"]
        can_move = self.cleaned.can_move_files
        return {
            "remove": steps[Action.REMOVE.value],
            "refile": steps[Action.REFILE.value],
            "staying": int(staying.sum()),
            "emptied": emptied_categories(outcome),
            "canMove": can_move,
            "moved": len(self.cleaned.record().moves) if can_move else 0,
            "exportTo": os.path.abspath("cleaned"),
        }

    def location_of(self, image: int) -> str | None:
        return self._locate(self.catalogue.images["path"].iat[image]) if self._locate else None

    def stored_thumbnail(self, image: int) -> bytes:
        """For a picture whose file cannot be reached."""
        return self._thumbnails.get(self.catalogue.images["content"].iat[image], b"")

    @cached_property
    def _thumbnails(self) -> dict[str, bytes]:
        return stored_thumbnails(self.run)

    @cached_property
    def _locate(self) -> Callable[[str], str] | None:
        """A run stores no secret, so a DATA whose addresses have any is listed again."""
        has_secrets = self.catalogue.images["path"].str.contains(HIDDEN, regex=False).any()
        origin = self.cleaned.origin
        if self.data is None and origin and not has_secrets and HIDDEN not in origin.root:
            return self.cleaned.locator()
        try:
            return list_again(self.cleaned, self.data).locate
        except RaysglError:
            return None

    @cached_property
    def _features(self) -> np.ndarray | None:
        return read_matrix(self.run, FEATURES, int(self.catalogue.images["readable"].sum()))

    @cached_property
    def _learner(self) -> Learner:
        return Learner(self.cleaned.evidence, self._rows)

    def _rows(self, images: np.ndarray) -> np.ndarray:
        assert self._features is not None
        return np.asarray(self._features[images], dtype=np.float32)

    def _decision(self, change: Change) -> Decision:
        images, categories = self.catalogue.images, self.cleaned.evidence.categories
        if not 0 <= change.id < len(images) or images["reference"].iat[change.id]:
            raise RaysglError("That image is not one of this run's.")
        undecided = self._undecided(change.id)
        if change.choice is not Choice.REFILE:
            return dataclasses.replace(undecided, choice=change.choice)
        if change.to not in categories:
            raise unknown("category", change.to, categories)
        if change.to == undecided.category:
            return dataclasses.replace(undecided, choice=Choice.KEEP)
        return dataclasses.replace(undecided, choice=change.choice, to=change.to)

    def _undecided(self, image: int) -> Decision:
        path, category, content = (self.catalogue.images[key].iat[image] for key in ("path", "category", "content"))
        return Decision(path, category, Choice.NONE, content=content)

    def _twins(self, image: int) -> list[int]:
        if not self._has_twin[image]:
            return []
        return np.flatnonzero(self._contents == self._contents[image]).tolist()

    def _current_stamps(self) -> list[object]:
        if is_url(self.run.location):
            return [self.run.exists(DECISIONS) and self.run.read(DECISIONS)]
        paths = [self.run.path(name) for name in (DECISIONS, EVIDENCE, QUARANTINE)]
        return [os.path.exists(path) and (os.stat(path).st_mtime_ns, os.stat(path).st_ino) for path in paths]
