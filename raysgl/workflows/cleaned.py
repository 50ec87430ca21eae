"""A finished clean run, opened for the commands that act on it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from raysgl.actions.places import Places, look_at_disk, related_images
from raysgl.actions.record import Record, record_of_run
from raysgl.checks.evidence import EVIDENCE, Evidence, read_evidence, write_evidence
from raysgl.checks.registry import known_kinds
from raysgl.data.dataset import BrokenImage, Filing, join
from raysgl.decisions import released, tables
from raysgl.decisions.decide import Action, Outcome, decide
from raysgl.decisions.following import Earlier
from raysgl.decisions.log import Decision, read_decisions, read_log, write_log
from raysgl.decisions.matching import Decided, match
from raysgl.decisions.policy import Policy
from raysgl.decisions.survivors import Disk
from raysgl.errors import RaysglError, unknown
from raysgl.options import DEFAULT_THRESHOLD
from raysgl.parsers import name, several
from raysgl.progress import Progress
from raysgl.storage.files import is_url
from raysgl.storage.lock import locked
from raysgl.storage.matrix import MEASURES, read_matrix
from raysgl.storage.origin import Origin
from raysgl.storage.run import DECISIONS, MARKER, RunFolder
from raysgl.workflows.stored import inherited_options, origin_of

CELLS = "cells.json"  # by path, the further columns of a DATA that was a table in Python


@dataclass
class CleanedRun:
    run: RunFolder
    summary: dict[str, Any]
    progress: Progress

    @cached_property
    def evidence(self) -> Evidence:
        return stored_evidence(self.run, self.summary)

    @cached_property
    def origin(self) -> Origin | None:
        """As it was stored. None if DATA has no files."""
        return origin_of(self.run, self.summary)

    @property
    def can_move_files(self) -> bool:
        data = self.summary["data"]
        is_of_files = data["is_folder"] and data.get("filing") != Filing.PACKED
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

    def reading_options(self) -> dict[str, Any]:
        """Those that DATA was listed with."""
        return inherited_options(self.run.location, "clean")

    def policy(self, *, refile: bool = False, duplicates: bool = False, kinds: Any = None) -> Policy:
        """The run's threshold, what has been applied to DATA, and these."""
        config = self.summary["config"]
        threshold = DEFAULT_THRESHOLD if config["threshold"] is None else config["threshold"]
        names = [*(several(name)(kinds) if kinds else ()), *["copy"] * duplicates]
        policy = Policy(threshold, config["contamination"], refile, known_kinds(names))
        return policy.extended(self.record().policy) if self.can_move_files else policy

    def decided(self, file: str | None = None) -> Decided:
        given = read_decisions(file) if file else []
        return match_all(
            stored_decisions(self.run), given, self.evidence, self.summary["data"]["location"], self.progress
        )

    def outcome(self, decided: Decided, policy: Policy, *, verify: bool = False) -> Outcome:
        root = self.origin.seen_from(self.run.location).root if self.origin else None
        disk = disk_of(self.evidence, self.locator(), root, verify=verify)
        return decide(self.evidence, decided.by_image, policy, disk)

    def as_earlier(self) -> Earlier:
        images = self.evidence.images
        measures = read_matrix(self.run, MEASURES, int(images["readable"].sum()))
        return Earlier(images, self.evidence.categories, measures, self.summary["data"]["location"])

    def save_decisions(self, decided: Decided) -> None:
        save_decisions(self.run, decided, self.evidence)

    def refresh(self, decided: Decided) -> Outcome:
        """Write the tables anew, after a decision or a move."""
        if not self.run.exists(EVIDENCE):  # format 1 has its findings and decisions only in those tables
            self.save_decisions(decided)
            write_evidence(self.run, self.evidence)
        outcome = self.outcome(decided, self.policy())
        write_tables(self.run, outcome, self.evidence, self.locator())
        return outcome


@contextmanager
def open_cleaned(location: str, progress: Progress, *, writing: bool) -> Iterator[CleanedRun]:
    run = RunFolder(location)
    command = run.summary()["command"]
    if command != "clean":
        raise RaysglError(f"{run} is a {command} run, which flags no files. Give a run of `raysgl clean`.")
    with locked(run.location) if writing else nullcontext():
        run = RunFolder(location)  # as it is now that the lock is ours
        yield CleanedRun(run, run.summary(), progress)


def stored_evidence(run: RunFolder, summary: dict[str, Any]) -> Evidence:
    return read_evidence(run) if run.exists(EVIDENCE) else released.evidence_of_format_1(run, summary)


def stored_decisions(run: RunFolder) -> list[Decision]:
    is_format_1 = run.exists("scores.csv") and not run.exists(EVIDENCE)
    earlier = released.decisions_of_format_1(run) if is_format_1 else []
    return list({decision.subject: decision for decision in [*earlier, *read_log(run)]}.values())


def keep_format_1_decisions(run: RunFolder) -> None:
    """They are only in scores.csv, which the next command replaces."""
    if run.exists(MARKER) and (decisions := stored_decisions(run)) != read_log(run):
        write_log(run, decisions)


def match_all(
    stored: Sequence[Decision], given: Sequence[Decision], evidence: Evidence, root: str | None, progress: Progress
) -> Decided:
    """A run's own decisions, overruled by those that a command was given."""
    later = match(given, evidence.images, evidence.categories, root)
    for decision in later.misdirected:
        raise unknown(f"category for {decision.path or decision.content} to go to:", decision.to, evidence.categories)
    own = match(stored, evidence.images, evidence.categories, root)
    for image, decision in later.by_image.items():
        if (earlier := own.by_image.get(image, decision)) != decision:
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
        listing = ", ".join(lost[:5]) + (", …" if len(lost) > 5 else "")
        progress.warn(f"{len(lost)} decisions match no image here, and are not used: {listing}.")
    return decided


def save_decisions(run: RunFolder, decided: Decided, evidence: Evidence) -> None:
    log = decided.as_log(evidence.images)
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
    images = evidence.images.iloc[related_images(evidence.findings)]
    unreachable = frozenset(images.index[images["path"].isin([image.path for image in dead])])
    if root is None or not os.path.isdir(root):
        return Disk(unreachable)
    disk = look_at_disk(images, [locate(path) for path in images["path"].tolist()], root, verify=verify)
    return Disk(disk.missing | unreachable, disk.links) if verify or len(disk.missing) < len(images) else Disk()


def write_tables(run: RunFolder, outcome: Outcome, evidence: Evidence, locate: Callable[[str], str]) -> None:
    """`locate` gives locations without secrets."""
    run.write_table("scores.csv", tables.scores_table(outcome))
    run.write_table("findings.csv", tables.findings_table(outcome))
    run.write_table("tables/categories.csv", tables.category_table(outcome, evidence.shares))
    kept = outcome.images[(outcome.images["action"] != Action.REMOVE.value) & outcome.images["readable"]]
    kept = kept.assign(path=[locate(path) for path in kept["path"].tolist()], category=kept["destination"])
    has_splits = (kept["split"] != "").any()
    run.write_table("kept.csv", kept[["path", "category", "split"] if has_splits else ["path", "category"]])


def warn_of_emptied(outcome: Outcome, progress: Progress) -> None:
    if emptied := tables.emptied_categories(outcome):
        progress.warn(f"This leaves no image in {', '.join(emptied[:10])}{', …' * (len(emptied) > 10)}.")
