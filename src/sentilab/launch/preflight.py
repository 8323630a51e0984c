"""This module checks each job's folder, machine and data before any folder is made."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sentilab.config import Config, typed_keys
from sentilab.config.keys import value_of
from sentilab.custom.checks import check_custom_classes
from sentilab.data.corpus import Rows
from sentilab.data.splits import Splits
from sentilab.data.tokenizer_files import load_pretrained
from sentilab.data.vocabulary import TRAINED
from sentilab.errors import UserError
from sentilab.launch.cluster import check_launcher, is_slurm
from sentilab.launch.memory import check_memory
from sentilab.launch.workers import check_parallel
from sentilab.recipes.registry import recipe_for
from sentilab.recipes.unused_settings import unused_settings
from sentilab.runs.code_version import changed_files, current_code
from sentilab.runs.folder import RunFolder, new_folder
from sentilab.runs.job import Job
from sentilab.runs.lineage import load_rows, splits_of
from sentilab.runs.loading import load_any_model
from sentilab.runs.ranking import why_rows_cannot_rank
from sentilab.runs.result import Result
from sentilab.tasks import get_task
from sentilab.utils.devices import choose_device
from sentilab.utils.text import format_list

log = logging.getLogger(__name__)


def claim_folder(
    jobs: list[Job], sweeping: bool, every: Sequence[Job] = (), resuming: bool = False
) -> tuple[Path, Splits | None]:
    """Check that the jobs can run, and return their output folder and their splits.

    A new folder is created if the jobs name none. A single run's splits are returned so that the
    run need not read its data again. For a sweep, the splits are None.

    `every` lists all jobs of the sweep, including any that an earlier command added. A sweep over a
    key that has no effect raises UserError.
    """
    check_launcher(jobs[0].launcher)
    folder, loaded, unused = jobs[0].folder, None, []
    splits: Splits | None = None
    planned: list[Result] = []
    if len({job.subfolder for job in jobs}) < len(jobs):
        raise UserError("hydra.sweep.subdir gives two jobs the same folder.")
    runs = [RunFolder(folder / job.subfolder) if folder else None for job in jobs]
    earlier_results = [
        run.earlier_result(job.config) if run else None for job, run in zip(jobs, runs, strict=True)
    ]
    for job, run, earlier in zip(jobs, runs, earlier_results, strict=True):
        config, here = job.config, not is_slurm(job.launcher)
        wanted = config.data, config.task, config.init_from, config.teacher
        if run and earlier and not resuming:
            require_same_code(earlier, run)
        # A run that has already begun keeps the settings that it began with.
        if run and earlier and earlier.fingerprints:
            splits, loaded = splits_of(earlier, run), None
            check_machine(config, here and earlier.status != "finished")
        else:
            splits, loaded = check_ready(config, here, splits if wanted == loaded else None), wanted
        unused.append(unused_settings(config, splits))
        planned.append(planned_result(config, splits))
    alike = [job for job in every or jobs if job.choices in [other.choices for other in jobs]]
    if not any(job.config.trainer.keep == "best" or job.config.trainer.patience for job in jobs):
        unused = [other | {"trainer.metric": "no epoch is chosen by it"} for other in unused]
    for key in sorted(typed_keys(jobs[0].overrides).intersection(*unused)):
        if len({repr(value_of(job.config, key)) for job in alike}) > 1:
            raise UserError(f"A sweep over {key} would repeat one run: {unused[0][key]}.")
    if sweeping and not jobs[0].rung and (reason := why_rows_cannot_rank(planned)):
        log.warning("%s", reason)
    name = "sweep" if sweeping else "-".join(jobs[0].choices.values())
    return folder or new_folder(name), None if sweeping else splits


def require_same_code(earlier: Result, run: RunFolder) -> None:
    """Raise UserError if the source code has changed since the earlier run finished.

    Otherwise the stored result would be shown as if the edited code had produced it.
    """
    if earlier.status != "finished" or not earlier.code:
        return
    now = current_code(earlier.config)
    if changed := changed_files([earlier.code[-1], now]):
        raise UserError(
            f"{run} was trained with other code: {format_list(changed)} changed since. "
            "To train with the new code, choose another folder."
        )


def planned_result(config: Config, splits: Splits) -> Result:
    """Return a placeholder result that describes only the config's training and validation rows.

    It lets `why_rows_cannot_rank` judge runs that have not been trained yet.
    """
    return Result(
        config=config,
        labels=splits.labels if get_task(config.task).has_labels else [],
        fingerprints=splits.fingerprints(),
        n_train=len(splits.train),
        n_val=len(splits.val),
    )


def check_ready(config: Config, here: bool = True, splits: Splits | None = None) -> Splits:
    """Raise any error that would stop the config before training, and return its data.

    `here` is false if the job will run on another machine, whose device and memory cannot be
    checked. `splits` is the data, if the caller has already loaded it.
    """
    recipe_for(config)
    check_machine(config, here)
    vocab_size = 0  # It stays 0 if the tokenizer is yet to be trained or chosen.
    parent = load_any_model(Path(config.init_from))[0] if config.init_from else None
    check_custom_classes(config)
    splits = splits or load_rows(Job(config))
    if parent:
        vocab_size = parent.tokenizer.vocab_size
    elif config.tokenizer.name != TRAINED and not config.tokenizer.auto:
        vocab_size = load_pretrained(config.tokenizer.name).get_vocab_size()
    if here and (splits.train or splits.unlabeled):
        # Without labelled rows, the unlabeled texts are the ones that the model will read.
        read = replace(splits, train=Rows.without_labels(splits.unlabeled), unlabeled=[])
        check_memory(config, splits if splits.train else read, vocab_size)
    return splits


def check_machine(config: Config, here: bool) -> None:
    """Raise UserError if the config's device or number of processes cannot be used.

    The hardware is checked only if `here` is true, which means that the job runs on this machine.
    """
    if here:
        choose_device(config.trainer.device)
    check_parallel(config, here)
