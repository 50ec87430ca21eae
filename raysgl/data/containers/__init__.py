"""Archives and shards. A member's location is its container's, a slash, and its name, as if that were a folder."""

import errno
import functools
import os
import posixpath
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from raysgl.data.containers.base import MAX_FILE_BYTES, Columns, Container, LimitError, Members
from raysgl.data.containers.parquets import Parquet
from raysgl.data.containers.tars import Tar
from raysgl.data.containers.zips import Zip
from raysgl.data.storage import web
from raysgl.data.storage.files import filesystem, open_bytes
from raysgl.errors import RaysglError, describe
from raysgl.urls import is_url, shown_url, without_query

KINDS: dict[str, type[Container]] = {".zip": Zip, ".tar": Tar, ".tar.gz": Tar, ".tgz": Tar, ".parquet": Parquet}
OPEN_AT_ONCE = 8
_SUFFIX = "(" + "|".join(map(re.escape, KINDS)) + r")(?:\?[^/]*)?"
_BEFORE_MEMBER, _AT_END = re.compile(f"{_SUFFIX}(?=/)", re.IGNORECASE), re.compile(f"{_SUFFIX}$", re.IGNORECASE)


class Member(NamedTuple):
    container: str
    name: str


def stem_of(name: str) -> str | None:
    """A container's name without its suffix; None for any other name."""
    found = _AT_END.search(name)
    return name[: found.start()] if found else None


def name_of(location: str) -> str:
    """The last part of a location, without the queries that its web address has."""
    member = member_at(location)
    return posixpath.basename(member.name if member else without_query(shown_url(location)).rstrip("/"))


def member_at(location: str) -> Member | None:
    for suffix in _BEFORE_MEMBER.finditer(location):
        container = location[: suffix.end()]
        if _is_remote_file(container) if is_url(container) else os.path.isfile(container):
            return Member(container, location[suffix.end() + 1 :])
    return None


def list_members(container: str, columns: Columns) -> Members:
    _opening.cache_clear()  # a remote one may have changed since an earlier command of this process
    with _opened(container) as opened:
        return opened.members(columns)


def size_of(member: Member) -> int:
    with _opened(member.container) as opened:
        return opened.size_of(member.name)


def read_member(member: Member) -> bytes:
    with _opened(member.container) as opened:
        if opened.size_of(member.name) > MAX_FILE_BYTES:
            raise LimitError("too large")
        return opened.read(member.name)


class _Opening:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.container: Container | None = None


@functools.lru_cache(OPEN_AT_ONCE)
def _opening(location: str, version: object) -> _Opening:
    return _Opening()


@contextmanager
def _opened(location: str) -> Iterator[Container]:
    """For one thread at a time. Whatever is wrong with the container is raised as an OSError."""
    status = None if is_url(location) else os.stat(location)
    opening = _opening(location, status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    with opening.lock:
        try:
            if opening.container is None:
                kind = KINDS[_AT_END.findall(location)[0].lower()]
                opening.container = kind(open_bytes(location))
            yield opening.container
        except KeyError:
            raise FileNotFoundError(errno.ENOENT, "no such member") from None
        except (OSError, RaysglError, MemoryError):
            raise
        except Exception as error:  # each library raises its own kinds
            raise OSError(errno.EIO, f"a damaged archive or shard: {describe(error)}") from error


@functools.lru_cache(4096)
def _is_remote_file(url: str) -> bool:
    try:
        if web.is_web(url):
            return not web.look_up(url).is_page
        fs, path = filesystem(url)
        return bool(fs.isfile(path))
    except FileNotFoundError:
        return False
