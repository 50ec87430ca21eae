"""Moving one file, and asking the disk about links. Nothing here overwrites."""

import contextlib
import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from raysgl.data.storage.files import PARTIAL

_MOST_HOPS = 40


def entry(path: Path) -> Path:
    """The directory entry that a path names: its folders' links are resolved, and its own is not."""
    return path.parent.resolve() / path.name


def pointee(link: Path) -> Path:
    return entry(link.parent.resolve() / os.readlink(link))


def hops(link: Path) -> list[Path]:
    """Every entry that a link depends on."""
    passed: list[Path] = []
    while link.is_symlink() and len(passed) < _MOST_HOPS:
        link = pointee(link)
        passed.append(link)
    return passed


def links_within(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as items:
        for item in items:
            if item.is_symlink():
                yield Path(item.path)
            elif item.is_dir():
                yield from links_within(Path(item.path))


def move_file(source: Path, target: Path, link_text: str = "") -> None:
    """A symbolic link is made anew, to point where it did or to `link_text`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, "its new name is taken")
    if source.is_symlink():
        target.symlink_to(link_text or _text_from(target, source))
        source.unlink()
        return
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_whole(source, target)
        source.unlink()


def _text_from(place: Path, link: Path) -> str:
    text = os.readlink(link)
    return text if os.path.isabs(text) else os.path.relpath(pointee(link), place.parent)


def partial_of(target: Path) -> Path:
    return target.with_name(f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:32]}{PARTIAL}")


def _copy_whole(source: Path, target: Path) -> None:
    """Unlike shutil.move, a kill never leaves half a file under the real name."""
    partial = partial_of(target)
    partial.unlink(missing_ok=True)
    try:
        with open(source, "rb") as original, open(partial, "wb") as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(copy.fileno())
        with contextlib.suppress(OSError):  # not every file system keeps modes and times
            shutil.copystat(source, partial)
        partial.rename(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_empty_folders(top: Path) -> None:
    """Those below `top`."""
    for folder, _, _ in os.walk(top, topdown=False):
        if Path(folder) != top:
            with contextlib.suppress(OSError):
                os.rmdir(folder)
