"""`train` as one of several processes, started by torchrun or by trainer.devices."""

import logging
import os
import signal
from collections.abc import Callable
from pathlib import Path

from sentilab import experiment
from sentilab.errors import LostProcess
from sentilab.launch.orphans import end_with
from sentilab.launch.workers import LEADER, RENDEZVOUS, dismiss_workers, next_job, process_group
from sentilab.training import collectives
from sentilab.utils.devices import using_threads


def run_as_rank(command: Callable[[], int]) -> int:
    """Rank 0 runs the command as usual. The others work on the job that it sends them."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    rendezvous = os.environ.get(RENDEZVOUS)
    if LEADER in os.environ:
        end_with(int(os.environ[LEADER]))
    with process_group(rank, size, Path(rendezvous) if rendezvous else None):
        code = _work() if rank > 0 else command()
        if code != 0:
            collectives.abort()
        elif rank == 0:
            dismiss_workers()
        return code


def _work() -> int:
    logging.getLogger("sentilab").setLevel(logging.ERROR)
    # The leader needs its workers to finish an update. They end when it does.
    for name in {"SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2"} & set(signal.Signals.__members__):
        signal.signal(signal.Signals[name], signal.SIG_IGN)
    try:
        while work := next_job():
            job, threads = work
            with using_threads(threads):
                experiment.run(job)
    except LostProcess:
        return 1  # the leader, or torchrun, says what happened
    return 0
