"""Making folders appear whole or not at all. What a killed attempt left is cleared away by the next."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock

from raysgl.data.storage.files import PARTIAL, reaching
from raysgl.errors import RaysglError

_MAIN, _JOURNAL = "main", "placing.json"


class Stage:
    """The folder `target`, and beside it a `target-NAME` for each companion that gets a file."""

    def __init__(self, target: Path, companions: Sequence[str]) -> None:
        self.target, self._companions = target, companions
        # These cannot be replaced by a rename, so they are filled from within.
        self._is_filled_in_place = target.is_dir() and (
            os.path.ismount(target) or target == Path.cwd() or not os.access(target.parent, os.W_OK)
        )
        self.scratch = target / PARTIAL if self._is_filled_in_place else target.with_name(f".{target.name}{PARTIAL}")

    def folder(self, companion: str = _MAIN) -> Path:
        """Where its files are written for now."""
        return self.scratch / companion

    def final(self, companion: str) -> Path:
        return self.target.with_name(f"{self.target.name}-{companion}")

    def check_free(self, folder: Path) -> None:
        if os.path.lexists(folder) and not (folder.is_dir() and set(os.listdir(folder)) <= {PARTIAL}):
            raise RaysglError(f"{folder} exists, and export never overwrites. Give --to a new or empty folder.")

    def place(self) -> None:
        """The main folder comes last, and within it the folders before the files."""
        companions = [name for name in self._companions if self.folder(name).exists()]
        entries = sorted(self.folder().iterdir(), key=Path.is_file) if self._is_filled_in_place else []
        for folder in (self.target, *map(self.final, companions)):
            self.check_free(folder)
        placing = {"companions": companions, "entries": [entry.name for entry in entries]}
        (self.scratch / "written").write_text(json.dumps(placing))
        (self.scratch / "written").replace(self.scratch / _JOURNAL)
        for name in companions:
            _put(self.folder(name), self.final(name))
        for entry in entries:
            entry.rename(self.target / entry.name)
        if not self._is_filled_in_place:
            _put(self.folder(), self.target)

    def clear(self) -> None:
        """Take back what was placed, unless all of it was, and drop what was not."""
        journal = self.scratch / _JOURNAL
        if journal.exists() and self.folder().exists() and any(self.folder().iterdir()):
            placing = json.loads(journal.read_text())
            placed = [self.final(name) for name in self._companions if name in placing["companions"]]
            if self._is_filled_in_place:
                placed += [entry for entry in self.target.iterdir() if entry.name in placing["entries"]]
            for path in filter(Path.exists, placed):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        journal.unlink(missing_ok=True)
        for name in (_MAIN, *self._companions):
            shutil.rmtree(self.folder(name), ignore_errors=True)


def _put(folder: Path, place: Path) -> None:
    """An empty folder that is there gives way, and hands on its permissions."""
    if place.is_dir():
        shutil.copymode(place, folder)
        place.rmdir()
    if folder.stat().st_dev == place.parent.stat().st_dev:
        folder.rename(place)
    else:
        shutil.copytree(folder, place, copy_function=_copy_or_raise)


def _copy_or_raise(source: str, target: str) -> None:
    """`copytree` would go on after an OSError, and end with a list of them."""
    with reaching(f"write {target}"):
        shutil.copyfile(source, target)


@contextmanager
def staged(target: Path, companions: Sequence[str]) -> Iterator[Stage]:
    """The folders appear when the block ends without an error."""
    with reaching(f"write {target}"):
        stage = Stage(target, companions)
        stage.scratch.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(stage.scratch / "lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise RaysglError(f"Another export is writing {target}. Wait for it, or give another --to.") from None
        try:
            stage.clear()
            stage.check_free(target)
            yield stage
            stage.place()
        finally:
            stage.clear()
            lock.release()
            shutil.rmtree(stage.scratch, ignore_errors=True)
