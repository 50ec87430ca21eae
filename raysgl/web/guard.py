"""Who may talk to the server: only a page that was opened by the printed link."""

import secrets
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")  # on any port, since an SSH tunnel may have another
HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Next = Callable[[Request], Awaitable[Response]]


def guard(token: str) -> Callable[[Request, Next], Awaitable[Response]]:
    async def guarded(request: Request, answer: Next) -> Response:
        host = request.headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in LOOPBACK_NAMES or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("This server only answers its own page, on loopback.", 403)
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
            return PlainTextResponse("Open the link that `raysgl review` printed.", 403)
        response = await answer(request)
        response.headers.update(HEADERS)
        return response

    return guarded
