"""Who may talk to a server: a page that was opened by the printed link, or a program with that link's token."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")  # on any port, since an SSH tunnel may have another
HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Middleware. Beyond loopback, a server has whatever name its network gives it."""

    def __init__(self, app: ASGIApp, token: str, command: str, on_loopback: bool) -> None:
        self._app, self._token, self._command, self._on_loopback = app, token, command, on_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        refusal = self._refusal(Request(scope))
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> str:
        host = request.headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self._on_loopback and name not in LOOPBACK_NAMES:
            return "This server only answers its own page, on loopback."
        if request.headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return "This server only answers its own page."
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        token = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return f"Open the link that `raysgl {self._command}` printed."
        return ""
