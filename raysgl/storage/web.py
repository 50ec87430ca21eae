"""Files over HTTP: bounded reads, retries, and `Retry-After`. Every failure is an OSError that names its cause."""

import contextlib
import errno
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from raysgl.errors import describe

RETRIES = 4
BUSY = (429, 500, 502, 503, 504)
GONE = (404, 410)
LONGEST_PAUSE = 60  # seconds of a `Retry-After` that are obeyed
TIMEOUT = (10, 30)  # seconds to connect, and between bytes
GRACE, SLOWEST = 60, 10_000  # after this many seconds, a download must have kept up these bytes a second
_CHUNK = 2**16
_threads = threading.local()


@dataclass(frozen=True)
class Headers:
    size: int  # 0 if the server does not say
    etag: str
    is_page: bool


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def look_up(url: str) -> Headers:
    try:
        return _headers("HEAD", url)
    except PermissionError:  # many servers, and signed links, allow only GET
        return _headers("GET", url)


def download(url: str, limit: int) -> IO[bytes]:
    """The body, in a file that can seek. Past `limit` bytes, the error is EFBIG."""
    too_large = OSError(errno.EFBIG, f"over {limit // 2**20} MiB")
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(tempfile.SpooledTemporaryFile(2**25))
        with _answer("GET", url) as response:
            if _size(response) > limit:
                raise too_large
            start = time.monotonic()
            while chunk := response.raw.read1(_CHUNK, decode_content=True):
                file.write(chunk)
                if file.tell() > limit:
                    raise too_large
                if time.monotonic() - start > GRACE + file.tell() / SLOWEST:
                    raise OSError(errno.ETIMEDOUT, "the server is too slow")
        file.seek(0)
        stack.pop_all()
    return file


def _headers(method: str, url: str) -> Headers:
    with _answer(method, url) as response:
        is_page = response.headers.get("Content-Type", "").startswith("text/html")
        return Headers(_size(response), response.headers.get("ETag", ""), is_page)


def _size(response: Any) -> int:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else 0


@contextlib.contextmanager
def _answer(method: str, url: str) -> Iterator[Any]:
    import requests
    import urllib3

    try:
        with _session().request(method, url, stream=True, timeout=TIMEOUT) as response:
            status = response.status_code
            if status >= 400:
                code = errno.ENOENT if status in GONE else errno.EBUSY if status in BUSY else errno.EACCES
                raise OSError(code, f"HTTP {status} {response.reason}".strip())
            if method == "HEAD":
                response.raw.drain_conn()  # which keeps the connection for the next request
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
        raise OSError(errno.EIO, f"no answer: {describe(_first_cause(error))}") from error


def _first_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _session() -> Any:
    """One for each thread."""
    import requests
    from urllib3 import Retry

    if not hasattr(_threads, "session"):
        retry = Retry(
            RETRIES,
            connect=1,
            read=1,
            status_forcelist=BUSY,
            backoff_factor=0.5,
            raise_on_status=False,
            retry_after_max=LONGEST_PAUSE,
        )
        _threads.session = requests.Session()
        _threads.session.headers.update({"User-Agent": "raysgl", "Accept-Encoding": "identity"})
        for scheme in ("http://", "https://"):
            _threads.session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    return _threads.session
