"""This module opens the server's socket, and runs the app until a signal stops it."""

import logging
import signal
import socket
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from sentilab.errors import UserError

log = logging.getLogger(__name__)
# On shutdown, accepted requests get this long to finish, so a stalled client cannot block the exit.
GRACE_SECONDS = 120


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


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Answer requests on the socket until SIGINT or SIGTERM arrives."""
    config = uvicorn.Config(
        app,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_level="warning",
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # Uvicorn repeats the signal when it has finished, which would otherwise kill the process.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])
