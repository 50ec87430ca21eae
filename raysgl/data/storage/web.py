"""Files over HTTP: bounded reads, retries, and `Retry-After`. Every failure is an OSError that names its cause."""

import contextlib
import email.utils
import errno
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import tenacity

from raysgl.errors import describe

BUSY_TRIES, SILENT_TRIES = 5, 3  # for a server that says it is busy, and for one that gives no answer or half of one
BUSY = (408, 429, 500, 502, 503, 504)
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


class _PassingError(OSError):
    """A failure that may be over at the next try."""

    def __init__(self, code: int, message: str, tries: int, pause: float = 0) -> None:
        super().__init__(code, message)
        self.tries = tries
        self.pause = pause  # the seconds that the server asks for


def _has_tried_enough(state: Any) -> bool:
    return state.attempt_number >= state.outcome.exception().tries


def _pause(state: Any) -> float:
    return state.outcome.exception().pause or 0.25 * 2 ** (state.attempt_number - 1)


_retrying = tenacity.retry(
    retry=tenacity.retry_if_exception_type(_PassingError), stop=_has_tried_enough, wait=_pause, reraise=True
)


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


@_retrying
def look_up(url: str) -> Headers:
    """Many servers, and signed links, answer only GET, and each refuses HEAD in a way of its own."""
    try:
        return _headers("HEAD", url)
    except OSError as error:
        if getattr(error, "pause", 0) or error.errno == errno.ETIMEDOUT:
            raise
    return _headers("GET", url)


@_retrying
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
            _check_status(response)
            if method == "HEAD":
                response.raw.drain_conn()  # which keeps the connection for the next request
            yield response
    except ValueError:  # its message would quote the address
        raise OSError(errno.EINVAL, "not a valid URL") from None
    except requests.ConnectTimeout as error:
        raise _PassingError(errno.ETIMEDOUT, "no answer: timed out", tries=2) from error
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _PassingError(errno.EIO, f"no answer: {describe(_first_cause(error))}", SILENT_TRIES) from error


def _check_status(response: Any) -> None:
    status = response.status_code
    message = f"HTTP {status} {response.reason}".strip()
    if status in BUSY:
        pause = _seconds_until(response.headers.get("Retry-After", ""))
        raise _PassingError(errno.EBUSY, message, BUSY_TRIES, min(max(0, pause), LONGEST_PAUSE))
    if status >= 400:
        raise OSError(errno.ENOENT if status in GONE else errno.EACCES, message)


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds, or a date."""
    with contextlib.suppress(ValueError):
        return float(retry_after)
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _first_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _session() -> Any:
    """One for each thread."""
    import requests

    if not hasattr(_threads, "session"):
        _threads.session = requests.Session()
        _threads.session.headers.update({"User-Agent": "raysgl", "Accept-Encoding": "identity"})
    return _threads.session
