"""Every job is checked against its folder, the machine and the data, before a folder is made."""

from pathlib import Path

from sentilab.config import Config, flatten
from sentilab.data.splits import Splits, load_splits
from sentilab.data.vocabulary import TRAINED, load_pretrained
from sentilab.errors import UserError
from sentilab.experiment import unused_with
from sentilab.launch.cluster import check_launcher, is_slurm
from sentilab.launch.compose import Job
from sentilab.launch.workers import check_parallel
from sentilab.runs.folder import RunFolder, new_folder
from sentilab.runs.loading import model_folder
from sentilab.runs.result import typed_keys
from sentilab.runs.saved_model import load_model
from sentilab.tasks import get_task
from sentilab.utils.devices import choose_device


def claim_folder(jobs: list[Job], sweeping: bool) -> tuple[Path, Splits | None]:
    """And a single run's data, which it then need not read again."""
    check_launcher(jobs[0].launcher)
    folder, read, unused = jobs[0].folder, None, []
    splits: Splits | None = None
    if len({job.subfolder for job in jobs}) < len(jobs):
        raise UserError("hydra.sweep.subdir gives two jobs the same folder.")
    for job in jobs:
        if folder is not None:
            RunFolder(folder / job.subfolder).earlier_result(job.config, job.overrides)
    for job in jobs:
        known = splits if (job.config.data, job.config.task) == read else None
        splits = check_ready(job.config, not is_slurm(job.launcher), known)
        read = job.config.data, job.config.task
        unused.append(unused_with(job.config, splits))
    for key in sorted(typed_keys(jobs[0].overrides).intersection(*unused)):
        if len({flatten(job.config)[key] for job in jobs}) > 1:
            raise UserError(f"A sweep over {key} would repeat one run: {unused[0][key]}.")
    name = "sweep" if sweeping else "-".join(jobs[0].choices.values())
    return folder or new_folder(name), None if sweeping else splits


def check_ready(config: Config, here: bool = True, splits: Splits | None = None) -> Splits:
    """Raise what would stop this config before its first step. It may run elsewhere than `here`."""
    if here:
        choose_device(config.trainer.device)
    check_parallel(config, here)
    splits = splits or load_splits(config.data, get_task(config.task).labelled)
    if config.init_from:
        load_model(model_folder(Path(config.init_from)))
    elif config.tokenizer.name != TRAINED and not config.tokenizer.auto:
        load_pretrained(config.tokenizer.name)
    return splits
