"""Keeping out the pages of other sites, which a browser lets post to any address."""

import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOCAL_NAME = re.compile(r"(.+\.)?localhost|[\d.]+|\[.+\]|")  # no site can own one, nor an address


class SameOriginOnly:
    """Browsers name the page in Origin. Programs such as curl send none, and pass.

    A site may also point its own name at 127.0.0.1 (DNS rebinding), which shows in Host alone.
    """

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str], check_host: bool) -> None:
        self.app, self.check_host = app, check_host
        self.allowed = {_name_in(host) for host in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        if scope["type"] == "http" and (problem := self._problem(Headers(scope=scope))):
            remedy = "If that name is yours, start the server with --allow-host NAME."
            answer = JSONResponse({"detail": f"{problem} {remedy}"}, 403)
        await answer(scope, receive, send)

    def _problem(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _name_in(host)
        if self.check_host and name not in self.allowed and not LOCAL_NAME.fullmatch(name):
            return f"This server does not answer to the name {name}."
        is_own = origin in (None, f"http://{host}", f"https://{host}")
        if not is_own and _name_in(str(origin)) not in self.allowed:
            return f"This server does not answer pages from {origin}."
        return None


def _name_in(address: str) -> str:
    """Without a scheme or a port."""
    return re.sub(r"^\w+://|:\d*$", "", address).lower()
