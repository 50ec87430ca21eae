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


@dataclass
class Members:
    """The lists have a value for each member. A size is 0 if only reading it would tell."""

    names: list[str]
    sizes: list[int]
    labels: list[str] | None = None  # "" for a member without one
    splits: list[str] | None = None
    problems: list[str] = field(default_factory=list)  # of the container as a whole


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
