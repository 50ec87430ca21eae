"""The files in a folder, on a disk or at a URL, and what shows whether one has changed."""

import os
import posixpath
import re
import stat
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from raysgl.data import containers
from raysgl.data.storage import web
from raysgl.data.storage.files import filesystem, reaching
from raysgl.data.storage.tags import CACHE_TAG, QUARANTINE_TAG, RUN_TAG
from raysgl.errors import RaysglError, describe
from raysgl.urls import is_url

# Left by systems and tools. These, and names that start with a dot, are only counted.
LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "mlruns", "mlartifacts"}
# A folder that holds one of these is not data: a run, a quarantine folder, or a cache.
TAGS = (RUN_TAG, QUARANTINE_TAG, CACHE_TAG)
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif"),
    *(".heic", ".heif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".ico"),
)
# A file with any other suffix, or with none, is known by its first bytes.
NOT_IMAGES = (
    *(".txt", ".json", ".xml", ".xmp", ".yaml", ".yml", ".caption", ".cls", ".aae", ".csv", ".tsv", ".jsonl", ".md"),
    *(".npz", ".npy", ".log", ".py", ".ipynb", ".mp4", ".mat", ".cache", ".xlsx", ".pdf", ".gz", ".arrow"),
    *containers.KINDS,
)
HIDDEN = "hidden"  # the problem of litter, and of a folder that is not data
REQUESTS = 32  # at a time


class Entry(NamedTuple):
    path: str
    size: int = 0
    stamp: str = ""  # its size, then whatever changes when the file does. The size alone proves nothing
    problem: str = ""


def list_files(root: str, moved: Mapping[str, str] | None = None) -> list[Entry]:
    """`moved` says where the files that quarantine moved are now. They are listed as if they were still at home."""
    with reaching(f"list {root}"):
        entries = _list_remote(root) if is_url(root) else _list_local(root, moved or {})
        return list(map(_with_valid_name, entries))


def describe_file(path: str, location: str) -> Entry:
    """The entry of one image, or its problem."""
    try:
        if member := containers.member_at(location):
            size = containers.size_of(member)
            return Entry(path, size, member_stamp(size, describe_file("", member.container)))
        if web.is_web(location):
            headers = web.look_up(location)
            return Entry(path, headers.size, f"{headers.size} {headers.etag}".strip())
        if is_url(location):
            fs, inner = filesystem(location)
            return _remote_entry(path, fs.info(inner))
        status = os.stat(location)
    except FileNotFoundError as error:
        cause = "a broken link" if os.path.islink(location) else "no such file"
        return Entry(path, problem=f"{cause}: {error.strerror}" if web.is_web(location) else cause)
    except RaysglError:
        raise
    except Exception as error:  # each storage service raises its own kinds
        cause = describe(error) if is_url(location) else "not a valid path"
        return Entry(path, problem=getattr(error, "strerror", None) or cause)
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, problem="not a regular file")
    return Entry(path, status.st_size, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


def describe_files(locations: Sequence[str]) -> Iterator[Entry]:
    """Remote ones are asked for side by side."""
    if not any(map(is_url, locations)):
        yield from map(describe_file, locations, locations)
        return
    threads = ThreadPoolExecutor(REQUESTS)
    try:
        for start in range(0, len(locations), 4096):
            part = locations[start : start + 4096]
            yield from threads.map(describe_file, part, part)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def member_stamp(size: int, container: Entry) -> str:
    return f"{size} {container.stamp}" if " " in container.stamp else str(size)


def is_litter(name: str) -> bool:
    return name.startswith((".", "mlflow.db")) or name.lower() in LITTER


def _with_valid_name(entry: Entry) -> Entry:
    readable = entry.path if entry.path.isascii() else os.fsencode(entry.path).decode(errors="backslashreplace")
    return entry if readable == entry.path else Entry(readable, problem="the name is not valid UTF-8")


def _list_local(root: str, moved: Mapping[str, str]) -> Iterator[Entry]:
    new_places = set(moved.values())
    for entry in _walk(root, "", frozenset()):
        if not new_places or f"{root}/{entry.path}" not in new_places:
            yield entry
    for path, location in moved.items():
        yield describe_file(path, location)


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[Entry]:
    real = os.path.realpath(folder)
    if any(Path(parent).is_relative_to(real) for parent in above):
        yield Entry(prefix, problem="a link that loops")
        return
    try:
        with os.scandir(folder) as entries:
            is_plain_file = {entry.name: entry.is_file(follow_symlinks=False) for entry in entries}
    except OSError as error:
        if not prefix:
            raise
        yield Entry(prefix, problem=str(error.strerror))
        return
    if any(tag in is_plain_file for tag in TAGS):
        yield Entry(prefix, problem=HIDDEN)
        return
    yield from (Entry(prefix + name, problem=HIDDEN) for name in sorted(filter(is_litter, is_plain_file)))
    names = sorted(name for name in is_plain_file if not is_litter(name))
    if prefix and not names:
        yield Entry(prefix, problem="an empty folder")
    for name in names:
        location = os.path.join(folder, name)
        if not is_plain_file[name] and os.path.isdir(location):
            yield from _walk(location, f"{prefix}{name}/", above | {real})
        else:
            yield describe_file(prefix + name, location)


def _list_remote(root: str) -> Iterator[Entry]:
    fs, inner = filesystem(root)
    found = {path.removeprefix(inner).lstrip("/"): info for path, info in fs.find(inner, detail=True).items()}
    if web.is_web(root):  # a listing page also links to itself, sorted in other ways
        found = {_unescaped(path): info for path, info in found.items() if "?" not in path}
    tagged = tuple(path.removesuffix(tag) for path in found for tag in TAGS if posixpath.basename(path) == tag)
    for path, info in found.items():
        if path.startswith(tagged) or any(map(is_litter, path.split("/"))):
            yield Entry(path, problem=HIDDEN)
        elif path and not path.endswith("/"):
            yield _remote_entry(path, info)


def _unescaped(path: str) -> str:
    """The escapes of %, # and ? stay, so that the path still leads to its file."""
    return urllib.parse.unquote(re.sub(r"%(?=25|23|3[Ff])", "%25", path))


def _remote_entry(path: str, info: Mapping[str, Any]) -> Entry:
    marks = [
        str(info[key]) for key in ("size", "ETag", "etag", "mtime", "updated", "created", "date_time") if key in info
    ]
    return Entry(path, info.get("size") or 0, " ".join(marks))
