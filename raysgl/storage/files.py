"""Opening any location, and writing atomically."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import fsspec

from raysgl.errors import RaysglError, describe

PARTIAL = ".raysgl-partial"


def is_url(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def absolute(location: str) -> str:
    return location.rstrip("/") if is_url(location) else os.path.abspath(location.removeprefix("file://"))


def filesystem(location: str) -> tuple[Any, str]:
    """The fsspec file system that holds `location`, and the path within it."""
    if not is_url(location):
        return fsspec.filesystem("file"), absolute(location)
    try:
        fs, path = fsspec.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise RaysglError(f"Cannot open {location}: {describe(error)}.") from error
    return fs, path.rstrip("/")


def open_bytes(location: str) -> IO[bytes]:
    if not is_url(location):
        return open(location, "rb")
    fs, path = filesystem(location)
    return fs.open(path, "rb")


@contextmanager
def reaching(action: str) -> Iterator[None]:
    """Word whatever a disk or a storage service raises, which has no common class, as one line."""
    try:
        yield
    except RaysglError:
        raise
    except Exception as error:
        raise RaysglError(f"Cannot {action}: {getattr(error, 'strerror', None) or describe(error)}.") from error


@contextmanager
def writing(location: str) -> Iterator[IO[bytes]]:
    """A file that appears at `location` when the block ends without an error, and not before."""
    with reaching(f"write {location}"):
        if is_url(location):
            fs, path = filesystem(location)
            with tempfile.TemporaryFile() as spool:
                yield spool
                spool.seek(0)
                with fs.open(path, "wb") as remote:
                    shutil.copyfileobj(spool, remote)
            return
        target = Path(absolute(location))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
        try:
            with open(partial, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def check_writable(location: str, *, folder: bool) -> None:
    """Refuse an output that cannot be written, before the work that fills it. Nothing is created."""
    if is_url(location):
        filesystem(location)
        return
    target = Path(absolute(location))
    with reaching(f"write to {location}"):
        if target.exists() and target.is_dir() != folder:
            found = "file" if folder else "folder"
            raise RaysglError(f"Cannot write to {location}: it is a {found}. Choose another name.")
        holder = target if folder else target.parent
        nearest = next(path for path in [holder, *holder.parents] if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()


def sha256(location: str | Path) -> str:
    """The hash of a file's bytes, or "" if it cannot be read."""
    if not is_url(str(location)) and not os.path.isfile(location):  # opening a pipe would wait for ever
        return ""
    try:
        with open_bytes(str(location)) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    except Exception:  # each storage service raises its own kinds
        return ""
