"""Who may call the service."""

import secrets
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi.datastructures import Headers
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# A browser sends no token for a page, and "/" and these hold nothing of the user's.
_OPEN_PATHS = ("/docs", "/openapi.json")
_SEND_TOKEN = "Send the service's KGVQA_TOKEN as `Authorization: Bearer TOKEN`."


class Access:
    """Refuses foreign host names, other sites' pages, and callers without the token."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], token: str | None) -> None:
        self._app = app
        self._hosts = {"localhost", *(_host_name(host) for host in hosts)} - {None}
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not self._is_ours(_host_name(host)):
            detail = (
                "This Host is not the service's. To allow it, pass --allow-host to kgvqa serve."
            )
            return JSONResponse({"detail": detail}, 400)
        is_open = scope["path"] == "/" or scope["path"].startswith(_OPEN_PATHS)
        is_foreign = headers.get("origin", f"//{host}").partition("//")[2].lower() != host.lower()
        # Another site's <img> sends no Origin.
        if is_foreign or (not is_open and headers.get("sec-fetch-site", "").endswith("-site")):
            return JSONResponse({"detail": "Pages of other sites may not call this service."}, 403)
        if self._token and not is_open:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            matches = secrets.compare_digest(token.strip().encode(), self._token.encode())
            if scheme.lower() != "bearer" or not matches:
                detail = "That token is wrong. " * (scheme.lower() == "bearer") + _SEND_TOKEN
                return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_ours(self, name: str | None) -> bool:
        try:
            # Only a name can be rebound to this machine by someone else's DNS.
            return name in self._hosts or bool(ip_address(name or ""))
        except ValueError:
            return False


def _host_name(host: str) -> str | None:
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return None
    return parts.hostname if parts.netloc == host and "@" not in host else None
