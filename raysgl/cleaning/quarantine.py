"""Moving flagged files aside, and back. No file is ever overwritten, and no bytes are lost.

The record is written before the first move, and lists moves that may or may not have happened:
`move_back` looks at the disk to see which did.
"""

import contextlib
import errno
import hashlib
import os
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

import pandas as pd

from raysgl.data.dataset import category_name
from raysgl.errors import RaysglError
from raysgl.storage.files import PARTIAL, reaching, writing
from raysgl.storage.run import QUARANTINE, RunFolder

FORMAT = 1
TAG = ".raysgl-quarantine"  # in the quarantine folder; holds the run's id
CHANGED = "left: changed since the run"


@dataclass(frozen=True)
class Move:
    """`path` is relative to DATA. `to` is relative to DATA if `refiled`, and else to the quarantine folder."""

    path: str
    to: str
    refiled: bool
    content: str
    why: str


def plan_moves(scores: pd.DataFrame, *, refile: bool, duplicates: bool) -> list[Move]:
    """The moves for a clean run's rows."""
    folders = {
        (row.split, row.category): _category_folder(row)
        for row in scores.drop_duplicates(["split", "category"]).itertuples()
    }
    groups = scores["duplicate_of"].where(scores["duplicate_of"] != "", scores["path"])
    # Of each group one copy stays: the largest, or one that is not flagged, so that the picture is never lost.
    order = scores.assign(group=groups, copy=scores["duplicate_of"] != "").sort_values(
        ["outlier", "copy"], kind="stable"
    )
    spare = order["group"].duplicated().reindex(scores.index) & duplicates
    taken, moves = set(scores["path"]), []
    for row in scores.assign(spare=spare)[(scores["outlier"] == 1) | spare].itertuples():
        home = folders.get((row.split, row.suggested_category)) if refile and row.outlier and not row.spare else None
        if home is None:
            moves.append(Move(row.path, row.path, False, row.content, row.reason if row.outlier else "a copy"))
        else:
            to = _free_name(PurePosixPath(home, PurePosixPath(row.path).name), row.content, taken)
            moves.append(Move(row.path, to, True, row.content, row.reason))
    return moves


def _category_folder(row: "pd.Series") -> str | None:
    parts = row.path.split("/")[:-1][: 2 if row.split else 1]
    return "/".join(parts) if parts and category_name(parts[-1]) == row.category else None


def _free_name(path: PurePosixPath, content: str, taken: set[str]) -> str:
    while str(path) in taken:
        path = path.with_stem(f"{path.stem}-{content[:8]}")
    taken.add(str(path))
    return str(path)


class Quarantine:
    """One run's DATA and quarantine folder. Every path that a record names is confined to those two."""

    def __init__(self, run: RunFolder, run_id: str, data: str, folder: str | None = None) -> None:
        record = run.read_json(QUARANTINE, FORMAT) if run.exists(QUARANTINE) else {}
        self.run, self.run_id, self.data = run, run_id, Path(data).resolve()
        with reaching(f"read {QUARANTINE} in {run}"):
            self.moves = [Move(**move) for move in record.get("moves", [])]
        usual = self.data.parent / f"{self.data.name}-quarantine" / hashlib.sha256(run_id.encode()).hexdigest()[:8]
        self.folder = Path(folder or record.get("folder") or usual).resolve()
        if not self.data.is_dir():
            raise RaysglError(f"The run's DATA, {data}, is not there. Put it back, or run this where it is.")
        if record and self.folder != Path(record["folder"]).resolve():
            raise RaysglError(f"{run} already has images in {record['folder']}. Leave out --to, or restore them first.")
        if self.folder.is_relative_to(self.data) or self.data.is_relative_to(self.folder):
            raise RaysglError(f"The quarantine folder {self.folder} must be apart from DATA. Choose another with --to.")
        with reaching(f"read {self.folder}"):
            tag = self.folder / TAG
            ours = tag.is_file() and tag.read_text() == run_id
            if self.folder.exists() and not ours and any(not p.name.endswith(PARTIAL) for p in self.folder.iterdir()):
                raise RaysglError(
                    f"{self.folder} is not this run's quarantine folder, and is not empty. Choose another with --to."
                )

    def check(self, move: Move) -> str:
        """Why the move cannot be made now, or ""."""
        ends = self._ends(move)
        if ends is None:
            return "left: outside DATA"
        source, target = ends
        if not os.path.lexists(source):
            return "moved before" if any(done.path == move.path for done in self.moves) else "left: no longer there"
        if _content(source) != move.content:
            return CHANGED
        return "left: its new name is taken" if os.path.lexists(target) else ""

    def move_aside(self, moves: list[Move]) -> list[str]:
        """Record the moves that can be made, then make them. Gives each move's status."""
        statuses = [self.check(move) for move in moves]
        ready = [move for move, status in zip(moves, statuses, strict=True) if not status]
        if ready:
            with writing(str(self.folder / TAG)) as file:
                file.write(self.run_id.encode())
            self._record(list(dict.fromkeys([*self.moves, *ready])))
        for number, move in enumerate(moves):
            if not statuses[number] and (ends := self._ends(move)):
                statuses[number] = _try_move(*ends) or "moved"
        return statuses

    def move_back(self) -> list[tuple[Move, str]]:
        """Undo the recorded moves. What cannot be put back stays in the record."""
        outcomes = [(move, self._move_back(move)) for move in reversed(self.moves)][::-1]
        self._record([move for move, status in outcomes if status.startswith("left")])
        if not self.moves:
            (self.folder / TAG).unlink(missing_ok=True)
            for folder in [*(Path(top) for top, _, _ in os.walk(self.folder, topdown=False))]:
                with contextlib.suppress(OSError):
                    folder.rmdir()
            if self.folder.parent.name == f"{self.data.name}-quarantine":
                with contextlib.suppress(OSError):
                    self.folder.parent.rmdir()
        return outcomes

    def _move_back(self, move: Move) -> str:
        ends = self._ends(move)
        if ends is None:
            return "left: outside DATA"
        home, away = ends
        _partial(away).unlink(missing_ok=True)
        if not os.path.lexists(away):
            return "in place" if os.path.lexists(home) else "gone: deleted since it was moved"
        if not os.path.lexists(home):
            return CHANGED if move.refiled and _content(away) != move.content else _try_move(away, home) or "restored"
        if not home.is_symlink() and _content(home) == _content(away) == move.content:
            away.unlink()  # a move between disks was cut off after its copy; the same bytes are at home
            return "in place"
        return "left: another file has its name"

    def _ends(self, move: Move) -> tuple[Path, Path] | None:
        ends = []
        for base, name in [(self.data, move.path), (self.data if move.refiled else self.folder, move.to)]:
            parent = (base / name).parent.resolve()
            if ".." in Path(name).parts or not parent.is_relative_to(base):
                return None
            ends.append(parent / Path(name).name)
        return ends[0], ends[1]

    def _record(self, moves: list[Move]) -> None:
        self.moves = moves
        if moves:
            self.run.write_json(
                QUARANTINE, {"format": FORMAT, "folder": str(self.folder), "moves": list(map(asdict, moves))}
            )
        else:
            Path(self.run.path(QUARANTINE)).unlink(missing_ok=True)


def _content(path: Path) -> str:
    if not path.is_file():
        return ""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _partial(target: Path) -> Path:
    return target.with_name(f".{hashlib.sha256(target.name.encode()).hexdigest()[:32]}{PARTIAL}")


def _try_move(source: Path, target: Path) -> str:
    """Move a file, or say why not."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(target):
            return "left: its new name is taken"
        try:
            source.rename(target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _copy_whole(source, target)
            source.unlink()
    except OSError as error:
        return f"left: {error.strerror}"
    return ""


def _copy_whole(source: Path, target: Path) -> None:
    """Unlike shutil.move, a kill never leaves half a file under the real name."""
    partial = _partial(target)
    partial.unlink(missing_ok=True)
    try:
        shutil.copy2(source, partial, follow_symlinks=False)
        if not partial.is_symlink():
            with open(partial, "rb") as file:
                os.fsync(file.fileno())
        partial.rename(target)
    finally:
        partial.unlink(missing_ok=True)
