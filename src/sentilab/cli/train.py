"""The `train` command."""

import argparse
import logging
import os
import sys
from dataclasses import asdict
from pathlib import Path

from omegaconf import OmegaConf

from sentilab.cli.commands.compare import leaderboard
from sentilab.cli.console import run_command
from sentilab.config import check
from sentilab.errors import UserError
from sentilab.launch.compose import (
    GROUPS,
    Job,
    asks_for_sweep,
    first_combination,
    group_options,
    plan,
    search_path_override,
)
from sentilab.launch.overrides import for_hydra, literal
from sentilab.runs.folder import RunFolder, new_folder
from sentilab.runs.formats import reading
from sentilab.utils.files import short_path

log = logging.getLogger("sentilab.cli.train")  # torchrun -m makes __name__ "__main__"
HELP = """\
Train a text classifier or a language model from scratch, and test it.

  train experiment=demo                  synthetic reviews, no download, seconds
  train                                  all of IMDB with the fast recipe, minutes
  train experiment=sampled               the tutorial's model on 2,000 reviews
  train experiment=full recipe=best      any experiment goes with any recipe
  train data.path=reviews.csv            your own data; see `sentilab inspect` first
  train -m seed=1,2 trainer.lr=1e-4,3e-4 a sweep: one run for each combination
  train sweep=learning_rate              a ready sweep; hydra/launcher=joblib runs it in parallel
  train recipe=gpt                       a language model, for `sentilab generate`
  train init_from=RUN                    fine-tune a classifier from that, or from recipe=mlm
  train trainer.devices=2                one run on two GPUs, or in two processes
  train resume=RUN                       go on with an interrupted run or sweep

experiment: {experiment}
recipe:     {recipe}
tokenizer:  {tokenizer}
sweep:      {sweep}
cluster:    {cluster}

Common settings: seed, data.path, data.train_size, data.test_size, data.val_size,
data.max_length, model.d_model, model.num_heads, model.num_layers, model.positions,
model.norm, model.ffn, trainer.epochs, trainer.batch_size, trainer.lr, trainer.device,
hydra.run.dir. IMDB comes from the Hugging Face hub, or from the folder in IMDB_PATH.
"""


def parse(arguments: list[str] | None) -> argparse.Namespace:
    options = {group: ", ".join(group_options(group)) for group in GROUPS}
    parser = argparse.ArgumentParser(
        "train", description=HELP.format(**options), formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("-m", "--multirun", action="store_true", help="run a sweep")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: expand ${...}")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder of your own configs")
    return parser.parse_intermixed_args(arguments)


def train(args: argparse.Namespace) -> int:
    settings = dict(word.partition("=")[::2] for word in args.overrides)
    if "resume" in settings:
        return resume(settings)
    implied = []
    if settings.get("init_from", "null") != "null" and "recipe" not in settings:
        implied.append("recipe=finetune")
    if args.config_dir:
        implied.append(search_path_override(args.config_dir.expanduser()))
    as_run = [for_hydra(word, sweeping=False) for word in args.overrides] + implied
    as_sweep = [for_hydra(word, sweeping=True) for word in args.overrides] + implied
    sweeping = args.multirun or asks_for_sweep(as_sweep)
    if args.cfg:
        return show(first_combination(as_sweep) if sweeping else as_run, args.cfg, args.resolve)
    return start(as_sweep if sweeping else as_run, sweeping)


def show(overrides: list[str], part: str, resolve: bool) -> int:
    [job] = plan(overrides, sweeping=False)
    if job.config.init_from and part == "job":  # Hydra does not know what is inherited
        print(OmegaConf.to_yaml(asdict(job.config)), end="")
        return 0

    from sentilab.cli.launch import launch

    launch([*overrides, "--cfg", part, *["--resolve"] * resolve])
    return 0


def start(overrides: list[str], sweeping: bool) -> int:
    if sweeping and is_one_of_several():
        raise UserError("torchrun starts a single run. For a sweep, set trainer.devices instead.")
    jobs = plan(overrides, sweeping)
    folder = claim_folder(jobs, sweeping)  # imports torch, which a typo need not wait for
    key = "hydra.sweep.dir" if sweeping else "hydra.run.dir"
    overrides = [word for word in overrides if not word.lstrip("+").startswith(f"{key}=")]
    overrides.append(f"{key}={literal(str(folder))}")
    if sweeping:
        return start_sweep(overrides, folder, [RunFolder(folder / job.subfolder) for job in jobs])
    return start_run(overrides, RunFolder(folder))


def start_run(overrides: list[str], run: RunFolder) -> int:
    from sentilab.cli.launch import launch

    if is_finished(run):
        return resume({"resume": str(run.path)})
    launch(overrides)
    return 0 if is_finished(run) else 1


def start_sweep(overrides: list[str], folder: Path, runs: list[RunFolder]) -> int:
    from sentilab.cli.launch import launch

    log.info("Sweep of %d jobs in %s.", len(runs), short_path(folder))
    try:
        launch([*overrides, "--multirun"])
    except (KeyboardInterrupt, UserError):
        log.info("To go on with the whole sweep:\n  %s", RunFolder(folder).resume_command)
        raise
    if finished := [run for run in runs if is_finished(run)]:
        print(f"\n{leaderboard(finished)}")
    if failed := [str(run) for run in runs if run not in finished]:
        raise UserError(f"These jobs failed, and their train.log says why: {', '.join(failed)}.")
    return 0


def is_finished(run: RunFolder) -> bool:
    return run.result.exists() and run.read_result().status == "finished"


def claim_folder(jobs: list[Job], sweeping: bool) -> Path:
    """Check every job against its folder, the machine and the data. Only then make a folder."""
    from sentilab.experiment import check_ready
    from sentilab.launch.cluster import check_launcher, is_slurm

    check_launcher(jobs[0].launcher)
    folder = jobs[0].folder
    if len({job.subfolder for job in jobs}) < len(jobs):
        raise UserError("hydra.sweep.subdir gives two jobs the same folder.")
    for job in jobs:
        if folder is not None:
            RunFolder(folder / job.subfolder).earlier_result(job.config)
    for job in jobs:
        check_ready(job.config, here=not is_slurm(job.launcher))
    return folder or new_folder("sweep" if sweeping else "-".join(jobs[0].choices.values()))


def resume(settings: dict[str, str]) -> int:
    from sentilab.cli.launch import run_job

    run = RunFolder(Path(settings.pop("resume")).expanduser())
    if (record := run.path / "multirun.yaml").exists() and not settings:
        with reading(record):
            typed = OmegaConf.to_container(OmegaConf.load(record).hydra.overrides)
            assert isinstance(typed, dict)
        folder = f"hydra.sweep.dir={literal(str(run.path))}"
        return start([*typed["task"], *typed["hydra"], folder], sweeping=True)
    result = run.read_result()
    trainer = result.config.trainer
    trainer.device = settings.pop("trainer.device", trainer.device)
    devices = settings.pop("trainer.devices", str(trainer.devices))
    if not devices.isdecimal():
        raise UserError(f"trainer.devices={devices} is not a whole number.")
    trainer.devices = int(devices)
    if settings:
        raise UserError(
            f"A resumed run keeps its config, so {', '.join(settings)} cannot be set. "
            "Only trainer.device and trainer.devices may change."
        )
    check(result.config)
    return run_job(result, run)


def is_one_of_several() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def main(arguments: list[str] | None = None) -> int:
    args = parse(arguments)
    if not is_one_of_several():
        return run_command(lambda: train(args))

    from sentilab.launch.ranks import run_as_rank

    return run_command(lambda: run_as_rank(lambda: train(args)))


if __name__ == "__main__":
    sys.exit(main())
