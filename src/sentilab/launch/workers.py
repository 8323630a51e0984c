"""Starting the other processes of a run, or meeting those that torchrun has started.

Either way a worker is `train` with RANK above 0. It reads no config: the leader sends it the job.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from sentilab import experiment
from sentilab.config import Config, check_processes
from sentilab.errors import LostProcess, UserError
from sentilab.launch.orphans import end_with
from sentilab.runs.job import Job
from sentilab.training import collectives
from sentilab.utils.devices import choose_device
from sentilab.utils.threads import using_threads

log = logging.getLogger(__name__)
PATIENCE = timedelta(minutes=30)  # workers wait this long for the leader's preparation steps
RENDEZVOUS = "SENTILAB_RENDEZVOUS"  # a folder in which the processes of one machine find each other
LEADER = "SENTILAB_LEADER"  # the pid of the process that has started them


def process_count(config: Config) -> int:
    return collectives.world_size() if collectives.is_initialized() else config.trainer.devices


def threads_for_each(config: Config) -> int:
    """torchrun has shared the cores out already."""
    sharing = 1 if collectives.is_initialized() else config.trainer.devices
    return max(1, torch.get_num_threads() // sharing)


def check_parallel(config: Config, here: bool = True) -> None:
    check_processes(config, count := process_count(config))
    if count == 1 or not here:
        return
    device = choose_device(config.trainer.device).type
    if device == "mps":
        raise UserError("Processes cannot share an mps device. Set trainer.device=cpu.")
    local = (
        int(os.environ.get("LOCAL_WORLD_SIZE", count)) if collectives.is_initialized() else count
    )
    present = torch.cuda.device_count() if device == "cuda" else max(2, os.cpu_count() or 1)
    if local > present:
        units = "GPUs" if device == "cuda" else "cores"
        raise UserError(f"{local} devices are asked for, but this machine has {present} {units}.")


@contextmanager
def process_group(rank: int, size: int, rendezvous: Path | None) -> Iterator[None]:
    """Without a rendezvous folder, torchrun's variables say where the others are.

    NCCL's shutdown is a collective: all processes leave the block together, or else abort.
    """
    # An optimiser imports this. Done later, its default arguments would keep the group alive,
    # and the group's threads can abort Python as it exits.
    import torch.distributed.nn.functional

    backend = "gloo"
    if torch.cuda.is_available() and dist.is_nccl_available():
        backend = "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    store = None
    if rendezvous:
        if os.name == "posix":  # Windows lists its interfaces under other names than gloo takes
            os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_nameindex()[0][1])  # loopback
        store = dist.FileStore(str(rendezvous / "store"), size)
        (rendezvous / f"{rank}.ready").touch()
    own_hook = sys.excepthook  # torch replaces it with one that names the rank
    with collectives.communicating():
        dist.init_process_group(backend, None, PATIENCE, size, rank, store)
    try:
        yield
    except BaseException:
        collectives.abort()
        raise
    finally:
        dist.destroy_process_group()
        sys.excepthook = own_hook


@contextmanager
def with_workers(job: Job, processes: int, threads: int) -> Iterator[None]:
    """For the leader: within the block, every other process is at work on the same job."""
    with ExitStack() as stack:
        if processes > 1 and not collectives.is_initialized():
            stack.enter_context(_local_workers(processes))
        collectives.broadcast(lambda: (job, threads))
        yield


def next_job() -> tuple[Job, int] | None:
    """For a worker: the job, and its number of threads."""
    return collectives.broadcast(lambda: None)


def dismiss_workers() -> None:
    """For the leader: there is no next job, so that they leave the process group with it."""
    try:
        collectives.broadcast(lambda: None)
    except LostProcess:  # the run is safe already
        collectives.abort()


@contextmanager
def _local_workers(size: int) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rendezvous = Path(folder)
        workers = {
            rank: stack.enter_context(_worker(rank, size, rendezvous)) for rank in range(1, size)
        }
        try:
            # Joining would wait for a worker that died at its start.
            while not all((rendezvous / f"{rank}.ready").exists() for rank in workers):
                if any(worker.poll() is not None for worker in workers.values()):
                    raise LostProcess("A training process could not start.")
                time.sleep(0.05)
            with process_group(0, size, rendezvous):
                yield
                dismiss_workers()
        except LostProcess as error:
            causes = (_last_words(rank, workers[rank], rendezvous) for rank in workers)
            raise LostProcess(" ".join([str(error), *filter(None, causes)])) from error


@contextmanager
def _worker(rank: int, size: int, rendezvous: Path) -> Iterator[subprocess.Popen[bytes]]:
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, RENDEZVOUS: rendezvous}
    place[LEADER] = os.getpid()
    with (rendezvous / f"{rank}.log").open("wb") as notices:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "sentilab.cli.train"],
            env=os.environ | {name: str(value) for name, value in place.items()},
            stdin=subprocess.DEVNULL,
            stdout=notices,
            stderr=notices,
            start_new_session=True,  # Ctrl-C is for the leader
        )
    log.info("Process %d has the pid %d.", rank, worker.pid)
    try:
        yield worker
    finally:
        worker.kill()
        worker.wait()


def _last_words(rank: int, worker: subprocess.Popen[bytes], rendezvous: Path) -> str:
    with suppress(subprocess.TimeoutExpired):
        if (code := worker.wait(timeout=5)) < 0:
            return f"Process {rank} got signal {-code}, as when memory runs out."
    lines = (rendezvous / f"{rank}.log").read_text(errors="replace").splitlines()
    return f"Process {rank} said: {lines[-1]}" if lines else ""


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
