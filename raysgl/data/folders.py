"""DATA as a folder, on a disk or at a URL."""

import os
import posixpath
import stat
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from raysgl.data.dataset import SPLITS, TRAIN, Dataset, category_name
from raysgl.errors import redact
from raysgl.storage.files import filesystem, is_url, reaching
from raysgl.storage.run import MARKER, QUARANTINE_TAG

# Left by systems and tools. These, and names that start with a dot, are passed over without a word.
LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "mlruns", "mlartifacts"}
# A folder that holds one of these is not data: a run, a quarantine folder, or a cache.
TAGS = (MARKER, QUARANTINE_TAG, "CACHEDIR.TAG")
SIDECAR_SUFFIXES = (".txt", ".json", ".xml", ".xmp", ".yaml", ".yml", ".caption", ".cls", ".aae")
NOT_IMAGES = (*SIDECAR_SUFFIXES, ".csv", ".md", ".npz", ".log", ".py", ".ipynb", ".zip", ".mp4")


class Entry(NamedTuple):
    path: str
    size: int = 0
    stamp: str = ""  # its size, then whatever changes when the file does. The size alone proves nothing
    problem: str = ""


def read_folder(root: str, moved: Mapping[str, str] | None = None) -> Dataset:
    """`moved` says where the files that quarantine moved are now. They are listed as if they were still at home."""
    name = category_name(posixpath.basename(redact(root)) or "images")
    entries, moved = [], dict(moved or {})
    with reaching(f"list {root}"):
        for entry in _list_remote(root) if is_url(root) else _list_local(root, moved):
            if entry.path.lower().endswith(NOT_IMAGES):
                entry = entry._replace(problem="not an image")
            if (readable := os.fsencode(entry.path).decode(errors="backslashreplace")) != entry.path:
                entry = Entry(readable, problem="the name is not valid UTF-8")
            entries.append(entry)
    skipped = [(entry.path, entry.problem) for entry in entries if entry.problem]
    images = sorted(entry for entry in entries if not entry.problem)

    tops = {entry.path.partition("/")[0] for entry in images if "/" in entry.path}
    roles = {SPLITS.get(top.lower()) for top in tops}
    only_splits = bool(roles) and None not in roles
    train_and_another = TRAIN in roles and len(roles - {None}) > 1  # "train" beside "car" is a category
    has_splits = only_splits or train_and_another
    rows = []
    for path, size, stamp, _ in images:
        *folders, _ = path.split("/")
        split = SPLITS.get(folders.pop(0).lower()) if has_splits and folders else ""
        if split is None:
            skipped.append((path, "beside the train and test folders, and in neither"))
        else:
            rows.append((path, category_name(folders[0]) if folders else "", split, size, stamp))
    table = pd.DataFrame(rows, columns=["path", "category", "split", "size", "stamp"])
    unfiled = bool((table["category"] == "").all())
    if unfiled:
        table["category"] = name
    return Dataset(table, name, root=root, is_folder=True, unfiled=unfiled, skipped=skipped, locations=moved)


def describe_file(path: str, location: str) -> Entry:
    """The entry of one image, or its problem."""
    try:
        if is_url(location):
            fs, inner = filesystem(location)
            return _remote_entry(path, fs.info(inner))
        status = os.stat(location)
    except FileNotFoundError:
        return Entry(path, problem="a broken link" if os.path.islink(location) else "no such file")
    except (OSError, ValueError) as error:
        return Entry(path, problem=getattr(error, "strerror", None) or "not a valid path")
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, problem="not a regular file")
    return Entry(path, status.st_size, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


def _is_litter(name: str) -> bool:
    return name.startswith((".", "mlflow.db")) or name.lower() in LITTER


def _list_local(root: str, moved: Mapping[str, str]) -> Iterator[Entry]:
    new_places = set(moved.values())
    for entry in _walk(root, "", frozenset()):
        if not new_places or f"{root}/{entry.path}" not in new_places:
            yield entry
    for path, location in moved.items():
        yield describe_file(path, location)


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[Entry]:
    real = os.path.realpath(folder)
    if any(os.path.commonpath([real, parent]) == real for parent in above):
        yield Entry(prefix, problem="a link that loops")
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        if not prefix:
            raise
        yield Entry(prefix, problem=str(error.strerror))
        return
    if any(tag in names for tag in TAGS):
        return
    names = [name for name in names if not _is_litter(name)]
    if prefix and not names:
        yield Entry(prefix, problem="an empty folder")
    for name in names:
        location = os.path.join(folder, name)
        if os.path.isdir(location):
            yield from _walk(location, f"{prefix}{name}/", above | {real})
        else:
            yield describe_file(prefix + name, location)


def _list_remote(root: str) -> Iterator[Entry]:
    fs, inner = filesystem(root)
    found = {path.removeprefix(inner).lstrip("/"): info for path, info in fs.find(inner, detail=True).items()}
    tagged = tuple(path.removesuffix(tag) for path in found for tag in TAGS if posixpath.basename(path) == tag)
    for path, info in found.items():
        is_file = path and not path.endswith("/")
        is_data = not path.startswith(tagged) and not any(map(_is_litter, path.split("/")))
        if is_file and is_data:
            yield _remote_entry(path, info)


def _remote_entry(path: str, info: Mapping[str, Any]) -> Entry:
    marks = [
        str(info[key]) for key in ("size", "ETag", "etag", "mtime", "updated", "created", "date_time") if key in info
    ]
    return Entry(path, info.get("size") or 0, " ".join(marks))
