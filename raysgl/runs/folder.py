"""The RUN folder: what it was started with, its journal, and which of its files are raysgl's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

from raysgl.data.storage import files
from raysgl.errors import RaysglError
from raysgl.runs import lock, migrations
from raysgl.runs.files import COMMIT, DECISIONS, FORMAT, INDEX, MARKER, QUARANTINE, SKIPPED, SUMMARY, Folder
from raysgl.runs.marker import Marker, family

if TYPE_CHECKING:
    from raysgl.data.dataset import Dataset

# A folder that is no run must not hold these. Any other name that is taken is noticed when it is needed.
USUAL_OUTPUTS = (SUMMARY, SKIPPED, INDEX, "report.html", "scores.csv", "findings.csv", "kept.csv", "metrics.csv")


class RunFolder(Folder):
    """A run of an older format is migrated in memory when it is opened, and on disk when it is locked."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self.memory = migrations.upgraded_files(location)
        self._earlier: set[str] | None = None  # what earlier commands left, once this one has begun
        self._may_replace = False

    @contextmanager
    def locked(self, *, waits: bool = False) -> Iterator[None]:
        """For a command that writes."""
        with lock.locked(self.location, waits=waits):
            self.finish_change()
            migrations.upgrade_on_disk(self.location)
            self.memory = {}
            self.__dict__.pop("marker", None)  # another command may have changed it
            yield

    @cached_property
    def marker(self) -> Marker:
        if not self.exists(MARKER):
            return Marker()
        with files.reaching(f"read {MARKER} in {self}"):
            return Marker.from_json(self.read_json(MARKER, FORMAT))

    def summary(self) -> dict[str, Any]:
        """Refuses a run that has no results."""
        if self.exists(SUMMARY):
            return self.read_json(SUMMARY, FORMAT)
        if self.exists(MARKER):
            raise RaysglError(f"{self} is unfinished. Run its command again.")
        raise RaysglError(f"{self} is not a raysgl run. Give the --out folder of one.")

    def is_cleaning(self) -> bool:
        return self.exists(SUMMARY) and self.summary()["command"] == "clean"

    def begin(self, facts: Mapping[str, Any], *, overwrite: bool) -> None:
        """Start the run, or check that this is the same command as before. The caller holds the lock."""
        started = self.exists(MARKER)
        if not started:
            self.marker.outputs = list(USUAL_OUTPUTS)
        names = self.names()
        outputs = self._outputs_among(names)
        if outputs and not started and not overwrite:
            raise RaysglError(
                f"{self} is not a raysgl run, but holds {outputs[0]}. Choose another --out, or add --overwrite."
            )
        self.remove([name for name in names if name.endswith(files.PARTIAL)])
        self._may_replace, self._earlier = overwrite, set()
        if overwrite or not started:
            self.remove(outputs)
            self.marker = Marker(replaces=[*self.marker.replaces[-4:], self.marker.id] if started else [])
        elif self._has_work(outputs) or facts.items() <= self.marker.started_with.items():
            self._earlier = set(outputs)
        else:  # a run that stopped before any work has nothing to lose by a mended command
            self.marker = Marker(outputs=self.marker.outputs, replaces=[*self.marker.replaces[-4:], self.marker.id])
        self.require(facts)

    def recognise(self, dataset: "Dataset") -> None:
        """Call this before a hash of DATA is compared with a recorded one."""
        from raysgl.runs.migrations import format_2

        format_2.recognise_data(self.marker, dataset)

    def require(self, facts: Mapping[str, Any]) -> None:
        """Record facts that the journal depends on, or refuse if they differ from the recorded ones."""
        known = self.marker.started_with
        for key, value in facts.items():
            if known.setdefault(key, value) != value:
                what = "other DATA" if key.startswith("data_") else f"{key.replace('_', '-')} {known[key]}, not {value}"
                raise RaysglError(f"{self} was started with {what}. Choose another --out, or add --overwrite.")
        self.save_marker()

    def renew(self, facts: Mapping[str, Any]) -> None:
        """Record facts that may change. The caller sees to it that no stale work is used."""
        self.marker.started_with |= facts
        self.save_marker()

    def save_marker(self) -> None:
        self.write_json(MARKER, self.marker.to_json())

    def owns(self, name: str) -> bool:
        """Whether this is a run, and a file of this name is its own, or would be."""
        if not self.exists(MARKER):
            return False
        name = name.lower()  # many file systems do not tell
        return name in (MARKER, DECISIONS, QUARANTINE) or family(name) in self.marker.outputs

    def has_work(self) -> bool:
        return self._has_work(self._outputs_among(self.names()))

    def had(self, name: str) -> bool:
        """Whether an earlier command left this file."""
        return self.exists(name) if self._earlier is None else name in self._earlier

    def recall(self, kind: str, key: str) -> Any:
        """A finished piece of work, or None."""
        name = f"journal/{kind}-{key}.json"
        return self.read_json(name) if self.had(name) else None

    def remember(self, kind: str, key: str, record: Any) -> None:
        self.write_json(f"journal/{kind}-{key}.json", record, indent=None)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        if not self._is_in_memory:
            self._claim(name)
        with super().writing(name) as file:
            yield file

    def _claim(self, name: str) -> None:
        """Enter an output in the marker, so that starting again removes it, and nothing of the user's."""
        if name in (MARKER, DECISIONS, QUARANTINE, COMMIT) or family(name) in self.marker.outputs:
            return
        if self.exists(name) and not self._may_replace:
            raise RaysglError(f"{self} holds {name}, which raysgl did not write. Move it away, and run this again.")
        self.marker.outputs.append(family(name))
        self.save_marker()

    def _outputs_among(self, names: list[str]) -> list[str]:
        return [name for name in names if family(name) in self.marker.outputs]

    @staticmethod
    def _has_work(outputs: list[str]) -> bool:
        return any(name.startswith(("journal/", "evidence", SUMMARY)) for name in outputs)
