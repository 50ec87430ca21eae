"""The decisions that a `clean` works with: the run's own, a given file's, and those of the run of --against."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from raysgl.cleaning.against import Reference
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.cleaned import CleanedRun, match_all
from raysgl.cleaning.decisions.following import EarlierRun, extend_to_new_copies, new_images, with_new_contents
from raysgl.cleaning.decisions.log import Choice, Decision, read_log
from raysgl.cleaning.decisions.matching import Decided, match
from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset
from raysgl.runs.files import DECISIONS, SUMMARY
from raysgl.runs.folder import RunFolder


@dataclass
class Carried:
    """Earlier decisions, matched again after an update."""

    given: list[Decision]
    earlier: EarlierRun | None = None
    stored: list[Decision] = field(default_factory=list)
    inherited: list[Decision] = field(default_factory=list)

    @classmethod
    def before_the_run(cls, run: RunFolder, given: Sequence[Decision]) -> "Carried":
        """Starting again removes the evidence, so it is read first."""
        if not (given or run.exists(DECISIONS)) or not run.exists(SUMMARY) or run.summary()["command"] != "clean":
            return cls(list(given))
        return cls(list(given), CleanedRun(run, run.summary(), Progress()).as_earlier())

    def follow(self, run: RunFolder, dataset: Dataset, reference: Reference | None) -> None:
        """Give each decision the content that its picture has now."""
        self.stored = read_log(run)
        if self.earlier:
            stored, given = (self.earlier.completed(decisions) for decisions in (self.stored, self.given))
            self.stored = with_new_contents(stored, self.earlier, dataset.table, dataset.signatures)
            self.given = with_new_contents(given, self.earlier, dataset.table, dataset.signatures)
            self.earlier = replace(self.earlier, measures=None)  # their file is about to be replaced
        if reference:
            verdicts = with_new_contents(reference.verdicts, reference.earlier, dataset.table, dataset.signatures)
            self.inherited = [replace(decision, path="", notes={}) for decision in verdicts]

    def matched(self, evidence: Evidence, root: str | None, progress: Progress) -> Decided:
        decided = match_all(self.stored, self.given, evidence, root, progress)
        if self.earlier:
            extend_to_new_copies(decided, evidence, new_images(evidence.items, self.earlier.items))
            paths = set(self.earlier.items["path"].tolist())
            for item, decision in decided.by_item.items():
                if decision.choice is Choice.REJECT and decision.path not in paths:
                    evidence.items.loc[item, "new"] = True
        inherited = match(self.inherited, evidence.items, evidence.categories).by_item
        evidence.items.loc[list(inherited), "new"] = True
        decided.by_item = inherited | decided.by_item
        return decided
