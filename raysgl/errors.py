"""The one exception that users are meant to see, and helpers that word it."""

import difflib
from collections.abc import Iterable

from raysgl.urls import redact


class RaysglError(Exception):
    """A problem that the user can mend. The message is one line: the cause, then the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(" ".join(message.splitlines())))


def describe(error: BaseException) -> str:
    """The first line of an error's message, without secrets."""
    lines = str(error).strip().splitlines()
    return redact(lines[0])[:300] if lines else type(error).__name__


def unknown(kind: str, name: str, known: Iterable[str]) -> RaysglError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    remedy = f"Did you mean {close[0]!r}?" if close else f"Choose from: {some_of(names, 15)}."
    return RaysglError(f"Unknown {kind} {name!r}. {remedy}")


def check_format(what: str, found: object, supported: int) -> None:
    """Refuse something stored by a later release."""
    if not isinstance(found, int):
        raise RaysglError(f"{what} has no valid format version. It is damaged, or raysgl did not write it.")
    if found > supported:
        raise RaysglError(f"{what} has format {found}, and this raysgl reads up to {supported}. Upgrade raysgl.")


def some_of(names: Iterable[str], most: int = 5) -> str:
    """For a message: the first few, and how many more there are."""
    names = list(names)
    first = ", ".join(names[:most])
    return f"{first} and {len(names) - most} more" if len(names) > most else first
