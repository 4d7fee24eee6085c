"""Keeps other web sites from reading the records or giving labels."""

from __future__ import annotations

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, so that an SSH tunnel works. Any other name may be a site that points at this machine.
_LOCAL = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        refusal = _refusal(scope["method"], Headers(scope=scope))
        reply = JSONResponse({"error": refusal}, 403) if refusal else app
        await reply(scope, receive, send_with_headers)

    return guard


def _refusal(method: str, headers: Headers) -> str | None:
    host = headers.get("host", "")
    if not _LOCAL.fullmatch(host):
        return "Open this page as 127.0.0.1 or localhost."
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return "Requests from other sites are refused."
    # A form on another site cannot send this type, even in a browser that names no origin.
    is_json = headers.get("content-type", "").partition(";")[0] == "application/json"
    return None if method in ("GET", "HEAD") or is_json else "Send application/json."
