"""A move, and what can become of one."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class Move:
    """`path` is relative to DATA. `to` is relative to DATA if `refiled`, and else to the quarantine folder."""

    path: str
    to: str
    refiled: bool
    content: str
    why: str
    link: str = ""  # what it pointed to at home, if it is a symbolic link
    follows: str = ""  # the image's path, if this is its sidecar


class Status(StrEnum):
    """The values are what the `status` column shows."""

    PLANNED = "planned"
    MOVED = "moved"
    MOVED_BEFORE = "moved before"
    RETURN_PLANNED = "would come back"
    RESTORED = "restored"
    IN_PLACE = "in place"
    GONE = "gone: deleted since it was moved"
    OUTSIDE = "left: outside DATA"
    VANISHED = "left: no longer there"
    CHANGED = "left: changed since the run"
    NAME_TAKEN = "left: its new name is taken"
    HOME_TAKEN = "left: another file has its name"
    BEHIND_LINK = "left: it is in a linked folder"
    LINKED_TO = "left: a link that stays points to it"
    LAST_COPY = "left: the copy to keep is not in DATA"
    IMAGE_LEFT = "left: its image did not move"
    FAILED = "left"  # followed by the system's own words

    @property
    def is_left(self) -> bool:
        return self.value.startswith("left")


@dataclass(frozen=True)
class Step:
    """A move, or its undoing, and how it went."""

    move: Move
    status: Status
    error: str = ""

    @property
    def description(self) -> str:
        return f"{self.status}: {self.error}" if self.error else self.status.value
