"""Jobs as Hydra launches them, and what each prints when it ends."""

import logging
import os
import sys
import threading
import traceback
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from sentilab.cli.console import describe, set_up_console
from sentilab.cli.summary import summary
from sentilab.errors import LostProcess, UserError
from sentilab.experiment import run_experiment
from sentilab.launch.cluster import explaining_lost_jobs, requeued_if_preempted
from sentilab.launch.compose import (
    CONF,
    explaining_errors,
    recorded_choices,
    recorded_overrides,
    to_config,
)
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.training.interrupts import raising_interrupts

log = logging.getLogger(__name__)


def launch(arguments: list[str]) -> None:
    own, sys.argv = sys.argv, ["train", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors instead of exiting
    try:
        # SIGTERM, too, has to stop a launcher's workers.
        with raising_interrupts(), explaining_errors(), explaining_lost_jobs():
            hydra.main(f"pkg://{CONF}", "config", version_base="1.3")(hydra_job)()
    finally:
        sys.argv = own


def hydra_job(composed: DictConfig) -> None:
    set_up_console()  # a launcher may have started a new process
    settings: DictConfig = HydraConfig.get()  # type: ignore[assignment]
    request = Result(
        config=to_config(composed, recorded_overrides(settings)),
        overrides=recorded_overrides(settings),
        choices=recorded_choices(settings),
    )
    with requeued_if_preempted(settings.launcher._target_ if "num" in settings.job else ""):
        run_job(request, RunFolder(Path(settings.runtime.output_dir)))


def run_job(request: Result, run: RunFolder) -> int:
    """Report a failure at once rather than raise it, so that a sweep goes on."""
    threading.excepthook = _leave_disk_errors_to_main_thread
    try:
        result = run_experiment(request, run)
    except KeyboardInterrupt:
        log.info("Interrupted. To go on from where it stopped:\n  %s", run.resume_command)
        raise
    except (OSError, LostProcess) as error:
        log.error("%s To go on once that is mended:\n  %s", describe(error), run.resume_command)
    except UserError as error:
        log.error("%s: %s", run, error)
    except Exception:
        log.error("%s failed:\n%s", run, traceback.format_exc().rstrip())
    else:
        print(summary(result, run), flush=True)
        return 0
    return 1


def _leave_disk_errors_to_main_thread(failure: threading.ExceptHookArgs) -> None:
    # TensorBoard's writer thread hands its error on, so it would be shown twice.
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)
