"""This module starts the sender's process, and passes messages to it without ever waiting.

A process of its own keeps a tracker's library away from training. The library can neither block a
step nor change the program's logging, and it can be killed if its server hangs.
"""

import json
import logging
import math
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from sentilab.tracking.settings import TRACKERS, LoggerConfig

log = logging.getLogger(__name__)
# After a timeout, runs do not wait for an entry to open for this many seconds. A sweep of short
# runs would otherwise wait once for each run.
SECONDS_WITHOUT_WAITING = 600
_timed_out_at: dict[str, float] = {}


class Connection:
    """A Connection writes JSON lines to a sender, and reads its replies. See `sender.py`."""

    def __init__(self, logger: LoggerConfig) -> None:
        self.logger, self.title = logger, TRACKERS[str(logger.tracker)]
        self.is_open = self.is_done = False
        self.problem: str | None = None
        self.lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.process: subprocess.Popen[str] | None = None
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sentilab.tracking.sender", str(logger.timeout)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="utf-8",
                start_new_session=True,  # After Ctrl-C, the sender must still close the entry.
            )
        except OSError as error:
            self.problem = f"Its process could not start ({error})."
            return
        self.reader = threading.Thread(target=self._read, args=[self.process.stdout], daemon=True)
        self.reader.start()
        threading.Thread(target=self._write, args=[self.process.stdin], daemon=True).start()

    def send(self, **message: Any) -> None:
        """Queue a message, and return at once."""
        self.lines.put(f"{json.dumps(message)}\n")

    def close(self) -> str | None:
        """Wait a limited time for the sender. Return what went wrong, or None if all was sent."""
        if self.process is None:
            return self.problem
        self.lines.put(None)
        key, timeout = repr(self.logger), self.logger.timeout
        was_down = time.monotonic() - _timed_out_at.get(key, -math.inf) < SECONDS_WITHOUT_WAITING
        try:
            if was_down and not self.is_open:
                return "It did not answer an earlier run, so this run did not wait."
            self.reader.join(timeout)
            if self.is_done:
                return None
            if self.reader.is_alive():
                _timed_out_at[key] = time.monotonic()
                return self.problem or f"It did not answer within logger.timeout={timeout:g} s."
            return self.problem or "Its process ended early."
        finally:
            self.process.kill()
            self.process.wait()

    def _write(self, pipe: Any) -> None:
        """Copy the queue to the sender. Only this thread blocks if the pipe is full."""
        with suppress(OSError), pipe:
            for line in iter(self.lines.get, None):
                pipe.write(line)
                pipe.flush()

    def _read(self, pipe: Any) -> None:
        """Show where the entry is, and the first failure, as soon as the sender reports them."""
        with pipe:
            for kind, text in map(json.loads, pipe):
                if kind == "open":
                    self.is_open = True
                    log.info("%s: %s", self.title, text)
                elif kind == "problem":
                    if self.problem is None:  # A warning would be stored in the run's result.
                        log.info("%s has failed, and training goes on: %s", self.title, text)
                    self.problem = text
                self.is_done = kind == "done"
