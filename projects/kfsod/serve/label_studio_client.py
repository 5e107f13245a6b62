"""Fetching a task's image from the one Label Studio that the user named, and from nowhere else."""

import json
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from kfsod.errors import InputError

from .hosting import MAX_UPLOAD_BYTES

KEY_VARIABLE = "LABEL_STUDIO_API_KEY"

_TIMEOUT_SECONDS = 30
_USUAL_PORTS = dict(http=80, https=443)
# Characters that have a meaning in an address, and so stay as they are.
_RESERVED = "%/?&=+:@,;"


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *arguments: Any) -> None:
        return None


class LabelStudio:
    """The Label Studio at `url`.

    Attributes:
        key: The user's personal access token, or legacy token.
        offered_key: The legacy token that Label Studio sends when it connects. New installations
            do not accept it themselves.
    """

    def __init__(self, url: str, key: str | None = None) -> None:
        self.url, self.key = url.rstrip("/"), key
        self.offered_key: str | None = None
        if _origin(self.url) is None:
            raise InputError(f"{url}: give Label Studio's address, such as http://localhost:8080")
        self._root = "{}://{}".format(*urlsplit(self.url))
        self._opener = build_opener(ProxyHandler({}), _NoRedirects)

    def fetch(self, address: str) -> bytes:
        """The content at an address as a task gives it: whole, or as a path from the root."""
        whole = self.url + address if address.startswith("/") else address
        if _origin(whole) != _origin(self.url):
            raise InputError(f"{address[:200]!r} is not at {self.url}, so it is not fetched")
        parts = urlsplit(whole)
        path = parts.path + (f"?{parts.query}" if parts.query else "")
        url = self._root + quote(path or "/", _RESERVED, errors="replace")
        return self._read(Request(url, headers=self._authorization()))

    def _authorization(self) -> dict[str, str]:
        if self.key and self.key.count(".") == 2:  # A personal token buys a short-lived one.
            body = json.dumps(dict(refresh=self.key)).encode()
            headers = {"Content-Type": "application/json"}
            answer = self._read(Request(f"{self.url}/api/token/refresh/", body, headers))
            return dict(Authorization=f"Bearer {json.loads(answer)['access']}")
        key = self.key or self.offered_key
        return dict(Authorization=f"Token {key}") if key else {}

    def _read(self, request: Request) -> bytes:
        url = request.full_url
        try:
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
                content = response.read(MAX_UPLOAD_BYTES + 1)
        except HTTPError as error:
            raise InputError(f"{url}: {_meaning(error)}") from error
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(f"{url}: cannot be fetched ({error})") from error
        if len(content) > MAX_UPLOAD_BYTES:
            raise InputError(f"{url}: is over the limit of {MAX_UPLOAD_BYTES // 10**6} MB")
        return content


def _origin(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or _USUAL_PORTS[parts.scheme]
    except ValueError, KeyError:
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname else None


def _meaning(error: HTTPError) -> str:
    if error.code in (401, 403):
        return f"access is refused; set {KEY_VARIABLE} to a token from Label Studio's Account page"
    if error.code < 400:
        return "leads to another address, which is not followed"
    return f"Label Studio answers {error.code} ({error.reason})"
