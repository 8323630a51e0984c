"""This program reads one run's messages from stdin, and delivers them to the run's tracker.

Each message is a line of JSON. The first has the kind "open", the last "end", and each other one
is a "point" of some curves. Each reply on stdout is a kind, which is "open", "problem" or "done",
and a text. Messages that could not be delivered are kept, and are tried again with later ones.
"""

import json
import os
import queue
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from sentilab.config import from_dict
from sentilab.tracking.record import TrackingRecord

Message = dict[str, Any]
SECONDS_BETWEEN_ATTEMPTS = 10
# This message stands in for the "end" of a run whose process has been killed.
KILLED = {"kind": "end", "status": "killed", "settings": {}, "scores": {}}
# The libraries read these variables. They turn off telemetry, and shorten MLflow's four minutes of
# retries, since `deliver` tries again anyway.
ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
DEFAULT_ENVIRONMENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}


class Entry(Protocol):
    """An Entry is a run's open entry in a tracker. `place` tells the user where to find it."""

    place: str

    def add_points(self, points: list[Message]) -> None: ...

    def end(self, status: str, settings: dict[str, Any], scores: dict[str, float]) -> None: ...


def open_entry(message: Message) -> Entry:
    """Create the entry that an "open" message describes, or continue it if it exists."""
    record = from_dict(TrackingRecord, message["record"])
    if record.logger.tracker == "mlflow":
        from sentilab.tracking.mlflow_entry import MlflowEntry

        return MlflowEntry(record, message["settings"])
    from sentilab.tracking.wandb_entry import WandbEntry

    return WandbEntry(record, message["settings"])


def deliver(
    inbox: "queue.SimpleQueue[Message]", has_ended: threading.Event, reply: Callable[..., None]
) -> None:
    """Deliver the messages as they arrive, and make a last attempt once the run has ended."""
    opening, entry, end = inbox.get(), None, None
    points: list[Message] = []
    while True:
        is_last_attempt = has_ended.is_set()
        while not inbox.empty():
            if (message := inbox.get())["kind"] == "point":
                points.append(message)
            else:
                end = end or message
        try:
            if entry is None:
                entry = open_entry(opening)
                reply("open", entry.place)
            entry.add_points(points)
            points = []
            if is_last_attempt and end:
                entry.end(end["status"], end["settings"], end["scores"])
                return reply("done")
        except Exception as error:  # Each library has many kinds of error.
            reply("problem", _describe(error))
            if is_last_attempt:
                return None
            has_ended.wait(SECONDS_BETWEEN_ATTEMPTS)
        has_ended.wait(1)


def _describe(error: Exception) -> str:
    """Return an error's first line, without the password that an address in it may hold."""
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    line = re.sub(r"://[^/\s]*@", "://", line)
    return line if len(line) <= 300 else f"{line[:150]} ... {line[-150:]}"


def main(timeout: float) -> None:
    """Deliver the messages on stdin, and exit at most `timeout` seconds after the last one."""
    os.environ.update(DEFAULT_ENVIRONMENT | dict(os.environ) | ENVIRONMENT)
    # The libraries must neither read the messages, as a prompt would, nor print among the replies.
    messages, replies = os.fdopen(os.dup(0), encoding="utf-8"), os.dup(1)
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
    has_ended = threading.Event()

    def read() -> None:
        for line in messages:
            if line.endswith("\n"):  # A killed run may leave half a line.
                inbox.put(json.loads(line))
        inbox.put(KILLED)
        has_ended.set()
        time.sleep(timeout + 1)  # Only a sender whose run was killed is still alive after this.
        os._exit(1)

    def reply(kind: str, text: str = "") -> None:
        with suppress(OSError):  # A killed run reads no replies.
            os.write(replies, f"{json.dumps([kind, text])}\n".encode())

    threading.Thread(target=read, daemon=True).start()
    deliver(inbox, has_ended, reply)
    os._exit(0)  # The libraries' own clean-up would wait for a server that is down.


if __name__ == "__main__":
    main(float(sys.argv[1]))
