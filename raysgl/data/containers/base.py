"""What archives and shards have in common: members that are read in place, and limits."""

import errno
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import IO

MAX_FILE_BYTES = 512 * 2**20
MAX_MEMBERS = 2_000_000  # in one container
MAX_PACKING, ANY_PACKING_BYTES = 100, 2**30  # past these bytes, it may unpack to this many times its size
LABEL_NAMES = ("category", "label", "class", "classname", "cls", "labels", "finelabel", "target")


class LimitError(OSError):
    def __init__(self, message: str) -> None:
        super().__init__(errno.EFBIG, message)


@dataclass(frozen=True)
class Columns:
    """What the user calls a table's columns. None lets raysgl find them."""

    path: str | None = None
    category: str | None = None
    keep_cells: bool = False  # of the other columns


@dataclass
class Members:
    """The lists have a value for each member. A size is 0 if only reading it would tell."""

    names: list[str]
    sizes: list[int]
    labels: list[str] | None = None  # "" for a member without one
    splits: list[str] | None = None
    cells: list[dict[str, str]] | None = None
    are_pictures: bool = False  # all of them, whatever their names
    problems: list[str] = field(default_factory=list)  # of the container as a whole
    skipped: list[tuple[str, str]] = field(default_factory=list)  # members that are not among the names, and why
    label_files: list[str] = field(default_factory=list)  # nor are these, which gave the labels
    columns: list[str] = field(default_factory=list)  # those of `cells`
    fields: list[str] = field(default_factory=list)  # what --category-column could name
    masks: dict[str, dict[str, str]] = field(default_factory=dict)  # for a member, its further images by column
    links: dict[str, str] = field(default_factory=dict)  # for a member that only names a file, that file


class MemberNames:
    """An archive may hold a name twice. From the second time on, a sample's names are numbered: 1~2.jpg, 1~2.cls."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._times: dict[str, int] = {}

    def unique(self, name: str) -> str:
        folder, slash, base = name.rpartition("/")
        stem, dot, suffix = base.partition(".")
        key = folder + slash + stem
        if key in self._times:
            name = f"{key}~{self._times[key]}{dot}{suffix}"
        while name in self._taken:
            self._times[key] = self._times.get(key, 1) + 1
            name = f"{key}~{self._times[key]}{dot}{suffix}"
        self._taken.add(name)
        return name


class Container(ABC):
    """A file that holds many images. To add a kind, subclass this, and list it in `containers.KINDS`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = file.seek(0, 2)
        file.seek(0)

    @abstractmethod
    def members(self, columns: Columns) -> Members: ...

    @abstractmethod
    def size_of(self, name: str) -> int:
        """Raises KeyError if there is no such member."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    def _check_limits(self, count: int, unpacked: int) -> None:
        if count > MAX_MEMBERS:
            raise LimitError(f"over {MAX_MEMBERS:,} members, the limit for an archive or shard; split it")
        if unpacked > max(ANY_PACKING_BYTES, MAX_PACKING * self._size):
            raise LimitError(f"it unpacks to over {MAX_PACKING} times its size, the limit; unpack it yourself")

    def __del__(self) -> None:
        self._file.close()
