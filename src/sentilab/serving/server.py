"""This module opens the server's socket, and runs the app until a signal stops it."""

import asyncio
import logging
import signal
import socket
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from sentilab.errors import UserError

log = logging.getLogger(__name__)
# On shutdown, accepted requests get this long to finish, so a stalled client cannot block the exit.
GRACE_SECONDS = 120
IDLE_SECONDS = 30  # A connection is closed after one to two such periods without a request.


class Connection(H11Protocol):
    """A Connection speaks HTTP/1.1 to one client, and hangs up on a client that has stalled.

    Uvicorn's default parser, httptools, drops the body of a request that offers to upgrade to
    HTTP/2, as Java's client does. The h11 parser declines the offer and keeps the body.

    Uvicorn waits for ever for a request's headers, and for a client to read its response.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.idle_check = self.loop.call_later(IDLE_SECONDS, self._close_if_idle, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.idle_check.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self, answered: object) -> None:
        """Close the connection if the client has stalled, or else schedule another check.

        `answered` is the request whose response was ready at the previous check, or None. The
        client has stalled if that request is still its latest one, or if it has never sent a
        request.
        """
        if self.cycle is answered:
            self.transport.abort()
        else:
            is_ready = self.cycle.response_complete or self.flow.write_paused
            answered = self.cycle if is_ready else None
            self.idle_check = self.loop.call_later(IDLE_SECONDS, self._close_if_idle, answered)


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise UserError if the host or port cannot be used."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0].rstrip(".")
        raise UserError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from error
    # Accepted connections inherit this option.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    """Return whether only this machine can reach the socket."""
    return ip_address(listener.getsockname()[0]).is_loopback


def server_url(listener: socket.socket) -> str:
    """Return the socket's URL, and log a warning if other machines can reach it."""
    host, port = listener.getsockname()[:2]
    if not is_loopback(listener):
        log.warning("There is no authentication: whoever can reach this port can use the model.")
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def build_server(app: FastAPI) -> uvicorn.Server:
    """Return a uvicorn server for the app, which logs only warnings and errors."""
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_level="warning",
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_not_about_upgrades)
    return uvicorn.Server(config)


def _is_not_about_upgrades(record: logging.LogRecord) -> bool:
    """Return False for the two warnings that uvicorn logs for each offer to upgrade to HTTP/2."""
    return not record.getMessage().startswith(("Unsupported upgrade", "No supported WebSocket"))


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Answer requests on the socket until SIGINT or SIGTERM arrives."""
    server = build_server(app)
    # Uvicorn repeats the signal when it has finished, which would otherwise kill the process.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])
