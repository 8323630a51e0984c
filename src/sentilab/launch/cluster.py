"""Jobs under Hydra's submitit launchers."""

import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from sentilab.errors import Interrupted, UserError
from sentilab.training.interrupts import stopping_on


def is_slurm(launcher: str) -> bool:
    return launcher.endswith("SlurmLauncher")


def is_local(launcher: str) -> bool:
    """Whether it starts its jobs as processes of this machine."""
    return launcher.endswith(("JoblibLauncher", "LocalLauncher"))


def check_launcher(launcher: str) -> None:
    if is_slurm(launcher) and not shutil.which("srun"):
        raise UserError("There is no srun here. Submit from a SLURM node, or try cluster=local.")


@contextmanager
def requeued_if_preempted(launcher: str) -> Iterator[None]:
    """Save a checkpoint on SLURM's warning, and only then let submitit have the signal.

    SIGTERM, which SLURM sends beside the warning, stays with submitit, which ignores it.
    """
    if "submitit" not in launcher:
        yield
        return
    from submitit import JobEnvironment

    warning = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]
    try:
        with stopping_on(signal.SIGINT, warning):
            yield
    except Interrupted as interrupt:
        if interrupt.args[0] == warning:
            signal.raise_signal(warning)  # its handler queues the job again, and exits
        raise


@contextmanager
def explaining_lost_jobs() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("submitit"):
            raise
        cause = str(error).strip().split("\n")[0]
        raise UserError(
            f"The cluster refused or lost a job ({cause}). Others may still be running, "
            "and their logs are in the sweep's .submitit folder."
        ) from error
