"""This module supports jobs that Hydra's submitit launchers start, on SLURM or locally.

A `launcher` argument is the class name of a sweep's Hydra launcher. It is empty for a single run.
"""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.core.hydra_config import HydraConfig

from sentilab.errors import Interrupted, UserError
from sentilab.training.interrupts import stop_on


def is_slurm(launcher: str) -> bool:
    """Return whether the launcher submits its jobs to a SLURM cluster."""
    return launcher.endswith("SlurmLauncher")


def is_local(launcher: str) -> bool:
    """Return whether the launcher starts its jobs as separate processes on this machine."""
    return launcher.endswith(("JoblibLauncher", "LocalLauncher"))


def check_launcher(launcher: str) -> None:
    """Raise UserError if the launcher needs SLURM and this machine does not have it."""
    if is_slurm(launcher) and not shutil.which("srun"):
        raise UserError("There is no srun here. Submit from a SLURM node, or try cluster=local.")


def reveal_gpus(launcher: str, visible: str | None) -> None:
    """Restore CUDA_VISIBLE_DEVICES in a job of cluster=local, since submitit hides the GPUs there.

    `visible` is the value that the variable has in the `train` command. If the user has set
    hydra.launcher.gpus_per_node, the job gets only that many of those GPUs.
    """
    if not launcher.endswith("LocalLauncher"):
        return
    count = HydraConfig.get().launcher.gpus_per_node
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[:count])
    elif count is None:
        del os.environ["CUDA_VISIBLE_DEVICES"]


@contextmanager
def requeue_if_preempted(launcher: str) -> Iterator[None]:
    """Save a checkpoint when SLURM warns of preemption, and then let submitit requeue the job.

    SLURM sends SIGTERM together with its warning signal. SIGTERM is left to submitit, which ignores
    it.
    """
    if "submitit" not in launcher:
        yield
        return
    from submitit import JobEnvironment

    warning = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]
    try:
        with stop_on(signal.SIGINT, warning):
            yield
    except Interrupted as interrupt:
        if interrupt.args[0] == warning:
            signal.raise_signal(warning)  # Submitit's handler requeues the job and exits.
        raise


@contextmanager
def explain_lost_jobs() -> Iterator[None]:
    """Turn any error that submitit raises within the block into a UserError."""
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
