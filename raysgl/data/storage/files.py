"""Opening any location, and writing atomically."""

import functools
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

from raysgl.data.storage import web
from raysgl.errors import RaysglError, describe
from raysgl.urls import is_url

PARTIAL = ".raysgl-partial"
MAX_DOWNLOAD = 64 * 2**30
READ_AHEAD = 2**18  # s3fs would fetch 50 MiB for each member that is read from an archive


def absolute(location: str) -> str:
    """With forward slashes on every system, as fsspec gives them, so that one rule splits and joins all locations."""
    if is_url(location):
        return location.rstrip("/")
    return with_slashes(os.path.abspath(location.removeprefix("file://")))


def with_slashes(path: str | os.PathLike[str]) -> str:
    return os.fspath(path).replace(os.path.sep, "/")


def filesystem(location: str) -> tuple[Any, str]:
    """The fsspec file system that holds `location`, and the path within it."""
    if not is_url(location):
        return fsspec.filesystem("file"), absolute(location)
    try:
        settings = {"anon": True} if location.startswith("s3://") and not _has_s3_credentials() else {}
        fs, path = fsspec.url_to_fs(location, use_listings_cache=False, **settings)
    except (ImportError, ValueError) as error:
        raise RaysglError(f"Cannot open {location}: {describe(error)}.") from error
    return fs, path.rstrip("/")


def _has_s3_credentials() -> bool:
    """Without any, a public bucket is read anonymously."""
    configured = fsspec.config.conf.get("s3", {}).keys() & {"key", "profile", "anon", "client_kwargs"}
    return bool(configured or os.environ.get("AWS_ACCESS_KEY_ID") or _finds_aws_credentials())


@functools.cache
def _finds_aws_credentials() -> bool:
    try:
        from botocore.session import get_session
    except ImportError:  # fsspec says what to install
        return True
    return get_session().get_credentials() is not None


def open_bytes(location: str, limit: int = MAX_DOWNLOAD) -> IO[bytes]:
    """A file that can seek. `limit` ends a download whose size is not known beforehand."""
    if not is_url(location):
        return open(location, "rb")
    if web.is_web(location):
        return web.download(location, limit)
    fs, path = filesystem(location)
    return fs.open(path, "rb", block_size=READ_AHEAD)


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


def move(location: str, to: str) -> None:
    """Within one disk or store, in place of any file there."""
    if is_url(location):
        fs, path = filesystem(location)
        fs.mv(path, filesystem(to)[1])
    else:
        os.makedirs(os.path.dirname(to), exist_ok=True)
        os.replace(location, to)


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
        with open_bytes(str(location), 2**30) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    except Exception:  # each storage service raises its own kinds
        return ""
