"""A finished clean run, opened for the commands that act on it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from raysgl.cleaning import outputs
from raysgl.cleaning.actions.places import Places, look_at_disk, related_images
from raysgl.cleaning.actions.record import Record, record_of_run
from raysgl.cleaning.checks.copies.check import COPY
from raysgl.cleaning.checks.evidence import Evidence, read_evidence
from raysgl.cleaning.checks.registry import known_kinds
from raysgl.cleaning.decisions.decide import Action, Outcome, decide
from raysgl.cleaning.decisions.following import EarlierRun
from raysgl.cleaning.decisions.log import Decision, read_decisions, read_log, write_log
from raysgl.cleaning.decisions.matching import Decided, match
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.decisions.survivors import Disk
from raysgl.cleaning.options import CleanOptions
from raysgl.compute.progress import Progress
from raysgl.data.annotations import CORNERS
from raysgl.data.dataset import BrokenImage, Filing, join
from raysgl.data.items import pictures_among
from raysgl.errors import RaysglError, some_of, unknown
from raysgl.options import listed, plain_name
from raysgl.runs.files import DECISIONS, QUARANTINE, SUMMARY
from raysgl.runs.folder import RunFolder
from raysgl.runs.matrix import MEASURES, read_matrix
from raysgl.runs.origin import Origin
from raysgl.runs.stored import stored_options
from raysgl.sampling import digest
from raysgl.urls import is_url

CELLS = "cells.json"  # by path, the further columns of a DATA that was a table in Python


@dataclass(frozen=True)
class Choices:
    """What `export` and `quarantine` are asked to do, besides taking the flagged images away."""

    refile: bool = False
    duplicates: bool = False
    kinds: str | Sequence[str] | None = None
    decisions: str | None = None  # a file
    plan: str = ""  # the identity of the plan that the user was shown, if any


@dataclass
class CleanedRun:
    run: RunFolder
    summary: dict[str, Any]
    progress: Progress

    @cached_property
    def evidence(self) -> Evidence:
        """If a `clean` has replaced the run since its summary was read, both are read again."""
        while True:
            evidence, summary = read_evidence(self.run), self.run.summary()
            if summary == self.summary:
                return evidence
            self.summary = summary

    @cached_property
    def origin(self) -> Origin | None:
        """As it was stored. None if DATA has no files."""
        origin = self.run.marker.origin if self.summary["data"]["location"] else None
        is_doubtful = origin and self.run.marker.is_origin_guessed and os.path.exists(origin.root)
        if origin and is_doubtful and (nearby := origin.seen_from(self.run.location).root) != origin.root:
            remedy = (
                "Move one of them away for now"
                if self.run.exists(QUARANTINE)
                else "Run `raysgl clean` on the one you mean"
            )
            raise RaysglError(f"{self.run} may be about {origin.root}, or about {nearby}. {remedy}.")
        return origin

    @property
    def can_move_files(self) -> bool:
        data = self.summary["data"]
        is_of_files = data["is_folder"] and data["filing"] != Filing.PACKED
        return bool(is_of_files) and not is_url(data["location"]) and not is_url(self.run.location)

    def record(self) -> Record:
        if not self.can_move_files or self.origin is None:
            raise RaysglError(
                "Quarantine is only for a DATA of image files and a RUN that are folders on disk. Use `raysgl export`."
            )
        return record_of_run(self.run, self.summary["id"], self.origin)

    def locator(self) -> Callable[[str], str]:
        """From a path to where its file is now."""
        if self.can_move_files:
            record = self.record()
            root, moved = record.origin.root, Places(record).moved_files()
            return lambda path: moved.get(path) or join(root, path)
        elsewhere = self.origin.seen_from(self.run.location).root if self.origin else None
        return lambda path: join(elsewhere, path)

    def reading_options(self) -> CleanOptions:
        """Those that DATA was listed with."""
        return CleanOptions.parse({}, stored_options(self.run, CleanOptions))

    def policy(self, choices: Choices | None = None) -> Policy:
        """The run's threshold, what has been applied to DATA, and these choices."""
        choices, config = choices or Choices(), self.summary["config"]
        kinds = [plain_name(kind) for kind in listed(choices.kinds)] if choices.kinds else []
        if choices.duplicates:
            kinds.append(COPY.name)
        policy = Policy(config["threshold"], config["contamination"], choices.refile, known_kinds(kinds))
        return policy.extended(self.record().policy) if self.can_move_files else policy

    def decided(self, file: str | None = None) -> Decided:
        given = read_decisions(file) if file else []
        return match_all(read_log(self.run), given, self.evidence, self.summary["data"]["location"], self.progress)

    def outcome(self, decided: Decided, policy: Policy, *, verify: bool = False) -> Outcome:
        disk = disk_of(self.evidence, self.locator(), self.root, verify=verify)
        return decide(self.evidence, decided.by_item, policy, disk)

    @property
    def root(self) -> str | None:
        """Where DATA's files are now."""
        return self.origin.seen_from(self.run.location).root if self.origin else None

    def moved_paths(self) -> list[str]:
        """Of the images that quarantine has moved."""
        moves = Places(self.record()).current_moves() if self.can_move_files else []
        return [move.path for move in moves if not move.follows]

    def plan_identity(self, outcome: Outcome) -> str:
        """It changes with anything that `export` or `quarantine` would do."""
        items = outcome.items
        changed = items[items["action"] != Action.KEEP.value].filter(["action", "destination", *CORNERS])
        return digest(self.summary["data"]["fingerprint"], changed.to_csv(), self.moved_paths())

    def check_plan(self, choices: Choices, decided: Decided) -> None:
        if choices.plan and choices.plan != self.plan_identity(self.outcome(decided, self.policy(choices))):
            raise RaysglError("The plan has changed since it was shown, so nothing was done. Read it again.")

    def as_earlier(self) -> EarlierRun:
        items = self.evidence.items.reset_index(drop=True)
        measures = read_matrix(self.run, MEASURES, int(items["readable"].sum()))
        return EarlierRun(items, self.evidence.categories, measures, self.summary["data"]["location"])

    def refresh(self, decided: Decided) -> None:
        """Write the tables and the summary's counts anew, after a decision or a move. The caller holds the lock."""
        outcome = self.outcome(decided, self.policy())
        self.summary = self.summary | outputs.counts(outcome)
        with self.run.change():
            outputs.write_tables(self.run, outcome, self.evidence.shares, self.locator())
            self.run.write_json(SUMMARY, self.summary)


@contextmanager
def open_cleaned(location: str, progress: Progress, *, writing: bool) -> Iterator[CleanedRun]:
    run = RunFolder(location)
    command = run.summary()["command"]
    if command != "clean":
        raise RaysglError(f"{run} is a {command} run, which flags no files. Give a run of `raysgl clean`.")
    with run.locked(waits=True) if writing else nullcontext():
        yield CleanedRun(run, run.summary(), progress)


def match_all(
    stored: Sequence[Decision], given: Sequence[Decision], evidence: Evidence, root: str | None, progress: Progress
) -> Decided:
    """A run's own decisions, overruled by those that a command was given."""
    later = match(given, evidence.items, evidence.categories, root)
    for decision in later.misdirected:
        raise unknown(f"category for {decision.path or decision.content} to go to:", decision.to, evidence.categories)
    own = match(stored, evidence.items, evidence.categories, root)
    for image, decision in later.by_item.items():
        if (earlier := own.by_item.get(image, decision)) != decision:
            progress.warn(
                f"The given file overrules the run's decision on {decision.path}: {earlier} becomes {decision}."
            )
    decided = own.updated(later)
    for decision in decided.ambiguous:
        progress.warn(f"The decision on {decision.path} is not used: it is gone, and a copy that stays has its bytes.")
    for decision in decided.misdirected:
        progress.warn(f"The decision on {decision.path} is not used: DATA has no category {decision.to!r}.")
    named = {decision.subject for decision in [*decided.ambiguous, *decided.misdirected]}
    lost = [one.path or one.content for one in decided.unmatched if one.choice and one.subject not in named]
    if lost:
        progress.warn(f"{len(lost)} decisions match no image here, and are not used: {some_of(lost)}.")
    return decided


def save_decisions(run: RunFolder, decided: Decided, evidence: Evidence) -> None:
    log = decided.as_log(evidence.items)
    if (log or run.exists(DECISIONS)) and log != read_log(run):
        write_log(run, log)


def disk_of(
    evidence: Evidence,
    locate: Callable[[str], str],
    root: str | None,
    *,
    verify: bool = False,
    dead: Sequence[BrokenImage] = (),
) -> Disk:
    """Without DATA on this disk, nothing is known against any image but those that are `dead` links."""
    images = pictures_among(evidence.items.loc[related_images(evidence.findings)])
    unreachable = frozenset(images.index[images["path"].isin([image.path for image in dead])])
    if root is None or not os.path.isdir(root):
        return Disk(unreachable)
    disk = look_at_disk(images, [locate(path) for path in images["path"].tolist()], root, verify=verify)
    return Disk(disk.missing | unreachable, disk.links) if verify or len(disk.missing) < len(images) else Disk()


def warn_of_emptied(outcome: Outcome, progress: Progress) -> None:
    if emptied := outputs.emptied_categories(outcome):
        progress.warn(f"This leaves no image in {some_of(emptied, 10)}.")
