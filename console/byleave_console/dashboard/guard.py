"""Decides who may use the dashboard. Every request passes here first.

The token is the only authority. It is never a cookie, which a browser shares with each port of a host.
"""

import hmac

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Origin-Agent-Cluster": "?1",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = [name + f":{port}" * (port != 80) for name in ("127.0.0.1", "localhost")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            await self._serve(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, why = self._judge(scope)
        # The page holds no data. A tab that is loaded again has kept the token, and needs the page to use it.
        is_page = status == 401 and scope["path"] == "/"

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                if status == 401:
                    MutableHeaders(scope=message)["WWW-Authenticate"] = "Bearer"
                    message["status"] = status
            await send(message)

        app = self._app if is_page or not why else JSONResponse({"error": why}, status)
        await app(scope, receive, with_headers)

    def _judge(self, scope: Scope) -> tuple[int, str]:
        headers, path, reads = Headers(scope=scope), scope["path"], scope["method"] in ("GET", "HEAD")
        if (host := headers.get("host")) not in self._hosts:
            return 403, f"The dashboard answers only at {self._hosts[0]}."
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if headers.get("origin", f"http://{host}") != f"http://{host}" or (is_foreign and path != "/"):
            return 403, "The dashboard answers only its own page."
        if reads and (path == "/health" or path.startswith("/static/")):
            return 200, ""
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            given = QueryParams(scope["query_string"]).get("token", "") if reads else ""
        if not hmac.compare_digest(given.encode(), self._token):
            return 401, "This needs the token from the address that `byleave dashboard` printed."
        return 200, ""
