"""This module refuses requests from other sites' pages, which a browser lets post anywhere."""

import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# This matches localhost, an IP address or an empty name. No other site can own such a name.
LOCAL_NAME = re.compile(r"(.+\.)?localhost|[\d.]+|\[.+\]|")


class SameOriginOnly:
    """This middleware answers 403 to a request that comes from another site's page.

    A browser names the page's site in the Origin header. Programs such as curl send no Origin, and
    are let through.

    A site may also point its own name at 127.0.0.1 (DNS rebinding), which only the Host header
    reveals. `check_host` turns on the check of that header. The names in `allowed_hosts` pass both
    checks.
    """

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str], check_host: bool) -> None:
        self.app, self.check_host = app, check_host
        self.allowed = {_host_name(host) for host in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        if scope["type"] == "http" and (problem := self._refusal_reason(Headers(scope=scope))):
            remedy = "If that name is yours, start the server with --allow-host NAME."
            answer = JSONResponse({"detail": f"{problem} {remedy}"}, 403)
        await answer(scope, receive, send)

    def _refusal_reason(self, headers: Headers) -> str | None:
        """Return the reason to refuse a request with these headers, or None to accept it."""
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _host_name(host)
        if self.check_host and name not in self.allowed and not LOCAL_NAME.fullmatch(name):
            return f"This server does not answer to the name {name}."
        is_own = origin in (None, f"http://{host}", f"https://{host}")
        if not is_own and _host_name(str(origin)) not in self.allowed:
            return f"This server does not answer pages from {origin}."
        return None


def _host_name(address: str) -> str:
    """Return the host name of an address in lower case, without its scheme or port."""
    return re.sub(r"^\w+://|:\d*$", "", address).lower()
