"""Who may talk to a server: no other website, and beyond this computer only who has the token."""

import hashlib
import ipaddress
from base64 import b64decode
from contextlib import suppress
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SAFETY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """Whether a host's name or address can only mean this computer."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def too_large(max_bytes: int) -> str:
    return f"the request is over the limit of {max_bytes // 10**6} MB"


class Guard:
    """Refuses requests before `app` sees them. With a `token`, every request must carry it."""

    def __init__(self, app: ASGIApp, token: str | None, max_bytes: int) -> None:
        self._app, self._token, self._max_bytes = app, token, max_bytes
        # Browsers share cookies among a host's ports, so each server needs a name of its own.
        self._cookie = "kfsod-" + hashlib.sha256((token or "").encode()).hexdigest()[:8]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SAFETY_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        answer = self._own_answer(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_safely)

    def _own_answer(self, request: Request) -> Response | None:
        if _is_from_another_site(request):
            return _refusal(403, "requests from other websites are refused")
        if int(request.headers.get("content-length", 0)) > self._max_bytes:
            return _refusal(413, too_large(self._max_bytes))
        if self._token is None:
            # A website can point its own name at this computer, but cannot hide that name.
            is_local = is_loopback(_host_name(request))
            return None if is_local else _refusal(403, "only 127.0.0.1 and localhost are served")
        if request.scope["path"] == "/" and self._is_token(request.query_params.get("token", "")):
            signed_in = RedirectResponse("./", 303)
            signed_in.set_cookie(self._cookie, self._token, httponly=True)
            return signed_in
        offered = _authorization(request), request.cookies.get(self._cookie, "")
        if any(map(self._is_token, offered)):
            return None
        return _refusal(401, "this server needs its token, which it printed when it started")

    def _is_token(self, text: str) -> bool:
        return compare_digest(text.encode(), (self._token or "").encode())


def _is_from_another_site(request: Request) -> bool:
    """Browsers say where a request comes from. Other programs say nothing."""
    headers = request.headers
    if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
        return True
    is_link_to_page = (
        request.method == "GET"
        and request.scope["path"] == "/"
        and headers.get("sec-fetch-dest") == "document"
    )
    is_foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    return is_foreign and not is_link_to_page


def _host_name(request: Request) -> str:
    host = request.headers.get("host", "")
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _authorization(request: Request) -> str:
    """A bearer token, or the password of basic authentication, which Label Studio uses."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).decode().partition(":")[2]
    return value


def _refusal(status: int, reason: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(dict(detail=reason), status, headers)
