"""This module trains a finished run further, as a new run, for `resume=RUN trainer.epochs=N`.

The new run ends with the weights that N epochs from the start would have given. That is possible
only if nothing in the first epochs depended on the total number of epochs.
"""

import math
import shutil
from dataclasses import replace
from pathlib import Path

from sentilab.config import check, with_values
from sentilab.errors import UserError
from sentilab.runs.checkpoints import copy_without_finished_model
from sentilab.runs.folder import RunFolder, new_folder
from sentilab.runs.job import Job
from sentilab.runs.lineage import splits_of
from sentilab.runs.result import Result
from sentilab.runs.resuming import command_from_weights, require_same_training

# These files come from the finished weights, so the new run makes them again.
AFTER_TRAINING = "final_probe.pt", "fold_*"


def longer_job(run: RunFolder, job: Job, epochs: str, folder: Path | None) -> Job:
    """Copy a finished run's checkpoints to a new folder, and return the job that resumes there.

    `epochs` is the new total, as the user typed it. If `folder` is None, a new folder is chosen.
    """
    result = run.read_finished()
    try:
        config = with_values(job.config, {"trainer.epochs": float(epochs)})
    except ValueError:
        raise UserError(f"trainer.epochs={epochs} is not a number.") from None
    check(config)
    _check_can_continue(run, result, float(epochs))
    splits_of(result, run)  # Changed data is refused before a folder is made.
    if folder and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise UserError(f"{folder} is in the way. Choose a new or empty folder as hydra.run.dir.")

    longer = RunFolder(folder or new_folder("-".join([*result.choices.values(), "longer"])))
    ignored = shutil.ignore_patterns(*AFTER_TRAINING)
    shutil.copytree(
        run.checkpoints,
        longer.checkpoints,
        copy_function=copy_without_finished_model,
        ignore=ignored,
    )
    if (curves := RunFolder(run.path, result.name).tensorboard).is_dir():
        shutil.copytree(curves, longer.tensorboard)
    if run.inherited_texts.exists():
        shutil.copy(run.inherited_texts, longer.inherited_texts)
    words = [word for word in result.overrides if not word.startswith("trainer.epochs=")]
    unfinished = replace(
        result,
        status="interrupted",
        finished_at=None,
        config=config,
        overrides=[*words, f"trainer.epochs={epochs}"],
        name="",
    )
    unfinished.write(longer.result)
    return Job.from_result(unfinished, longer)


def _check_can_continue(run: RunFolder, result: Result, epochs: float) -> None:
    """Raise UserError unless the finished run can continue exactly to this number of epochs."""
    if "train" not in result.history:
        raise UserError(f"{run} is a linear model, which is solved at once and has no epochs.")
    done = result.history["train"][-1]["epoch"]
    if epochs <= done:
        raise UserError(f"{run} has trained for {done:g} epochs. Set trainer.epochs above that.")
    if obstacle := _obstacle(run, result, done):
        more = f"trainer.epochs={math.ceil(epochs - done)}"
        raise UserError(
            f"{run} cannot simply train longer, since {obstacle}. To go on from its weights: "
            f"{command_from_weights(result, run.path, more)}"
        )
    require_same_training(run, result)


def _obstacle(run: RunFolder, result: Result, done: float) -> str | None:
    """Return why the run's first epochs would have differed in a longer run, or None."""
    trainer, resolved = result.config.trainer, result.resolved
    if trainer.schedule != "constant" or trainer.warmup:
        return "its learning rate followed a schedule that has ended"
    if resolved.get("model.gate") or resolved.get("trainer.adversarial") or trainer.frozen is None:
        return "its recipe was planned for that number of epochs"
    if trainer.max_steps or done < resolved.get("trainer.epochs", done) or done % 1:
        return "it stopped early, or within an epoch"
    if not (run.checkpoints / "train.pt").exists():
        return "its checkpoint is gone"
    return None
