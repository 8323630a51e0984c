"""This module starts a run's worker processes, or joins the processes that torchrun has started.

The process with rank 0 is the *leader*. In both cases a *worker* is the `train` command with RANK
above 0. A worker reads no config, because the leader sends it the job.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from sentilab import experiment
from sentilab.config import Config
from sentilab.data.splits import Splits
from sentilab.errors import LostProcess, UserError
from sentilab.launch.orphans import POLL_SECONDS, exit_with_launcher
from sentilab.parallel import collectives
from sentilab.runs.job import Job
from sentilab.runs.lineage import load_rows
from sentilab.training.callbacks import Callback
from sentilab.training.interrupts import stop_on
from sentilab.utils.devices import choose_device
from sentilab.utils.progress import QUIET
from sentilab.utils.threads import use_threads

log = logging.getLogger(__name__)
TIMEOUT = timedelta(minutes=30)  # Workers wait this long for the leader's preparation stages.
# This environment variable names the folder in which one machine's processes find each other.
RENDEZVOUS = "SENTILAB_RENDEZVOUS"
LEADER = "SENTILAB_LEADER"  # This environment variable holds the leader's process id.


def process_count(config: Config) -> int:
    """Return how many processes train together: torchrun's count, or else `trainer.devices`."""
    return collectives.world_size() if collectives.is_initialized() else config.trainer.devices


def threads_per_process(config: Config) -> int:
    """Return how many CPU threads each process should use.

    Under torchrun, the cores have already been divided between the processes.
    """
    sharing = 1 if collectives.is_initialized() else config.trainer.devices
    return max(1, torch.get_num_threads() // sharing)


def check_parallel(config: Config, here: bool = True) -> None:
    """Raise UserError if the config cannot train in the requested number of processes.

    The hardware is checked only if `here` is true, which means that the job runs on this machine.
    """
    _check_config(config, count := process_count(config))
    if count == 1 or not here:
        return
    device = choose_device(config.trainer.device).type
    if device == "mps":
        raise UserError("Processes cannot share an mps device. Set trainer.device=cpu.")
    local = (
        int(os.environ.get("LOCAL_WORLD_SIZE", count)) if collectives.is_initialized() else count
    )
    available = torch.cuda.device_count() if device == "cuda" else max(2, os.cpu_count() or 1)
    if local > available:
        units = "GPUs" if device == "cuda" else "cores"
        raise UserError(f"{local} devices are asked for, but this machine has {available} {units}.")


def _check_config(config: Config, count: int) -> None:
    """Raise UserError if the run cannot be shared among `count` processes.

    The count comes from torchrun if that started the run, and otherwise from `trainer.devices`.
    """
    trainer = config.trainer
    if trainer.devices not in (1, count):
        raise UserError(f"torchrun started {count} processes, so set trainer.devices=1.")
    if count > 1 and config.model.is_linear:
        raise UserError(
            f"recipe={config.model.kind} has no batches to share out, so it runs in one process."
        )
    if count > 1 and config.steps.pretrain.token_budget:
        raise UserError(
            "steps.pretrain, as in recipe=best, compares the tokens of a whole batch, so it runs "
            "in one process. Pretrain with recipe=mlm, or set steps.pretrain.token_budget=0."
        )
    if (trainer.batch_size or count) < count:
        raise UserError(
            f"trainer.batch_size={trainer.batch_size} is too small for {count} processes to share. "
            f"Set it to {count} or more."
        )


def check_callbacks(callbacks: Sequence[Callback], config: Config) -> None:
    """Raise UserError if a callback could stop the leader alone, which would strand the workers."""
    for kind in (type(callback) for callback in callbacks):
        if process_count(config) > 1 and kind.should_stop is not Callback.should_stop:
            raise UserError(
                f"{kind.__name__} has should_stop, but only the first process calls a callback. "
                "Set trainer.devices=1, or stop with trainer.patience or trainer.max_steps."
            )


def _require_same_rows(splits: Splits) -> None:
    """Raise UserError in every process if the processes have read different data."""
    if collectives.world_size() > 1:
        fingerprints = splits.fingerprints()
        if any(theirs != fingerprints for theirs in collectives.all_gather(fingerprints)):
            raise UserError(
                "The machines of this run hold different data under the same path. "
                "Give every machine the same files."
            )


@contextmanager
def process_group(rank: int, size: int, rendezvous: Path | None) -> Iterator[None]:
    """Join the torch.distributed process group for the duration of the block.

    The processes find each other in the `rendezvous` folder, or through torchrun's environment
    variables if it is None. NCCL's shutdown is a collective operation, so all processes must leave
    the block together, or else abort.
    """
    # An optimiser would import this module later. Its default arguments would then keep the group
    # alive, and the group's threads can abort Python as it exits.
    import torch.distributed.nn.functional

    backend = "gloo"
    if torch.cuda.is_available() and dist.is_nccl_available():
        backend = "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    store = None
    if rendezvous:
        if os.name == "posix":  # Gloo does not accept the interface names that Windows lists.
            # The first interface is the loopback.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_nameindex()[0][1])
        store = dist.FileStore(str(rendezvous / "store"), size)
        (rendezvous / f"{rank}.ready").touch()
    own_hook = sys.excepthook  # Torch replaces this hook with one that names the rank.
    try:
        dist.init_process_group(backend, None, TIMEOUT, size, rank, store)
    except (RuntimeError, ValueError) as error:
        raise _explain_failed_meeting(error) from error
    try:
        yield
    except BaseException:
        collectives.abort()
        raise
    finally:
        dist.destroy_process_group()
        sys.excepthook = own_hook


def _explain_failed_meeting(error: Exception) -> UserError:
    """Return the error to show when the processes cannot form their group."""
    if "address already in use" in str(error).lower():
        return UserError(
            f"Port {os.environ.get('MASTER_PORT')} is in use, perhaps by another run. Give every "
            "process another MASTER_PORT, or give torchrun another --master-port."
        )
    cause = str(error).strip().partition("\n")[0]
    return LostProcess(f"The training processes could not find each other ({cause}).")


@contextmanager
def run_workers(job: Job, splits: Splits, processes: int, threads: int) -> Iterator[None]:
    """Have every worker process run the same job as the leader during the block.

    Only the leader calls this function. It starts the workers, unless torchrun has done so.
    """
    with ExitStack() as stack:
        if processes > 1 and not collectives.is_initialized():
            stack.enter_context(_start_local_workers(processes, _uses_nccl(job.config)))
        collectives.broadcast(lambda: (job, threads))
        _require_same_rows(splits)
        yield


def next_job() -> tuple[Job, int] | None:
    """Wait in a worker for the leader's next job and thread count. None means that work is over."""
    return collectives.broadcast(lambda: None)


def dismiss_workers() -> None:
    """Tell the workers that no job follows, so that all processes leave the group together."""
    try:
        collectives.broadcast(lambda: None)
    except LostProcess:  # The work is already saved, so a lost worker does no harm.
        collectives.abort()


def _uses_nccl(config: Config) -> bool:
    """Return whether the processes exchange their gradients through NCCL, NVIDIA's library."""
    return choose_device(config.trainer.device).type == "cuda" and dist.is_nccl_available()


@contextmanager
def _start_local_workers(size: int, nccl: bool) -> Iterator[None]:
    """Start `size` - 1 workers on this machine, and lead their process group during the block."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rendezvous = Path(folder)
        workers = {
            rank: stack.enter_context(_start_worker(rank, size, rendezvous))
            for rank in range(1, size)
        }
        try:
            # Joining the group at once would hang if a worker died while starting.
            while not all((rendezvous / f"{rank}.ready").exists() for rank in workers):
                if any(worker.poll() is not None for worker in workers.values()):
                    raise LostProcess("A training process could not start.")
                time.sleep(0.05)
            with process_group(0, size, rendezvous):
                with _abort_if_one_dies(workers.values()) if nccl else nullcontext():
                    yield
                dismiss_workers()
        except LostProcess as error:
            causes = (_exit_reason(rank, workers[rank], rendezvous) for rank in workers)
            raise LostProcess(" ".join([str(error), *filter(None, causes)])) from error


@contextmanager
def _abort_if_one_dies(workers: Collection[subprocess.Popen[bytes]]) -> Iterator[None]:
    """Watch the workers during the block, and make the block raise LostProcess if one fails.

    NCCL does not notice that a process has died, so it would wait for the whole TIMEOUT. A second
    thread therefore aborts the exchange in which the leader is stuck.
    """
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(POLL_SECONDS):
            if any(worker.poll() for worker in workers):
                collectives.cut_short.set()
                collectives.abort()
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except Exception as error:  # After an abort, any error may follow, such as a loss of NaN.
        if collectives.cut_short.is_set():
            raise LostProcess(collectives.LOST) from error
        raise
    finally:
        finished.set()
        watcher.join()
        collectives.cut_short.clear()


@contextmanager
def _start_worker(rank: int, size: int, rendezvous: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Start a worker that logs to the rendezvous folder, and kill it after the block."""
    variables = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, RENDEZVOUS: rendezvous}
    variables[LEADER] = os.getpid()
    with (rendezvous / f"{rank}.log").open("wb") as notices:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "sentilab.cli.train"],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=notices,
            stderr=notices,
            start_new_session=True,  # Only the leader should receive Ctrl-C.
        )
    log.info("Process %d has the pid %d.", rank, worker.pid)
    try:
        yield worker
    finally:
        worker.kill()
        worker.wait()


def _exit_reason(rank: int, worker: subprocess.Popen[bytes], rendezvous: Path) -> str:
    """Return a sentence on why a worker ended, from its signal or the last line of its log."""
    with suppress(subprocess.TimeoutExpired):
        if (code := worker.wait(timeout=5)) < 0:
            return f"Process {rank} got signal {-code}, as when memory runs out."
    lines = (rendezvous / f"{rank}.log").read_text(errors="replace").splitlines()
    return f"Process {rank} said: {lines[-1]}" if lines else ""


def run_as_rank(command: Callable[[], int]) -> int:
    """Join the process group, do this process's part of the work, and return the exit code.

    The leader runs `command` as usual. Each worker runs the jobs that the leader sends.
    """
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    rendezvous = os.environ.get(RENDEZVOUS)
    if LEADER in os.environ:
        exit_with_launcher(int(os.environ[LEADER]))
    with process_group(rank, size, Path(rendezvous) if rendezvous else None):
        code = _run_worker() if rank > 0 else command()
        if code != 0:
            collectives.abort()
        elif rank == 0:
            dismiss_workers()
        return code


def _run_worker() -> int:
    """Run the leader's jobs in a worker until it is dismissed, and return the exit code."""
    logging.getLogger("sentilab").setLevel(logging.ERROR)
    QUIET.set(True)
    # Workers ignore signals, because the leader needs them to finish a step. They end when the
    # leader does.
    for name in {"SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2"} & set(signal.Signals.__members__):
        signal.signal(signal.Signals[name], signal.SIG_IGN)
    try:
        while work := next_job():
            job, threads = work
            _require_same_rows(splits := load_rows(job))
            with use_threads(threads), stop_on():
                experiment.fit_and_test(job, splits)
    except LostProcess:
        return 1  # The leader or torchrun reports what happened.
    return 0
