"""What both servers share: a guarded application, and a socket to run it on."""

import errno
import secrets
import socket
from dataclasses import dataclass
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from kfsod import __version__
from kfsod.errors import InputError

from .guard import Guard, is_loopback, too_large

#: The most that one request may hold. A 100-megapixel JPEG has about half of it.
MAX_UPLOAD_BYTES = 100_000_000

_SHORTEST_TOKEN = 12
_SHUTDOWN_SECONDS = 3


def new_app(title: str, token: str | None, openapi_url: str | None = None) -> FastAPI:
    """An application whose every refusal is JSON with one sentence in ``detail``."""
    app = FastAPI(
        title=title,
        version=__version__,
        openapi_url=openapi_url,
        docs_url=None,  # These two pages would load their scripts from the internet.
        redoc_url=None,
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_UPLOAD_BYTES)
    app.add_middleware(Guard, token=token, max_bytes=MAX_UPLOAD_BYTES)
    for kind in (InputError, RequestValidationError, ClientDisconnect, 413):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    status, reason = getattr(error, "status_code", 422), str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        reason = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    elif status == 413:
        reason = too_large(MAX_UPLOAD_BYTES)
    return JSONResponse(dict(detail=as_text(reason)), status)


def as_text(text: str) -> str:
    """`text` with a mark for each byte of a file name that is not UTF-8, which JSON cannot hold."""
    return text.encode(errors="replace").decode()


@dataclass(frozen=True)
class Listener:
    """An open socket, and the token that its clients need."""

    socket: socket.socket
    host: str
    token: str | None

    @classmethod
    def open(cls, host: str, port: int, token: str | None, or_any_port: bool = False) -> Listener:
        """Listen. On any address but this computer's own, a token is made if none is given."""
        if token is not None and (len(token) < _SHORTEST_TOKEN or not token.isascii()):
            raise InputError(f"a token needs at least {_SHORTEST_TOKEN} characters, all ASCII")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listening = socket.create_server((host, port), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(f"cannot listen on {host}, port {port}: {error}") from error
            if not or_any_port:
                raise InputError(f"port {port} is in use; choose another with --port") from error
            listening = socket.create_server((host, 0), family=family)
        # Otherwise a small answer waits 40 ms for the client to confirm its headers.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if token is None and not is_loopback(listening.getsockname()[0]):
            token = secrets.token_urlsafe(24)
        return cls(listening, host, token)

    @property
    def url(self) -> str:
        address, port = self.socket.getsockname()[:2]
        if address in ("0.0.0.0", "::"):
            address = socket.gethostname()
        elif not is_loopback(address):
            address = self.host
        return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

    @property
    def link(self) -> str:
        """The address at which a browser is let in."""
        return f"{self.url}/?token={quote(self.token)}" if self.token else self.url

    def server(self, app: FastAPI) -> uvicorn.Server:
        config = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
        )
        return uvicorn.Server(config)

    def run(self, app: FastAPI) -> None:
        """Answer until the process is told to end."""
        self.server(app).run([self.socket])
