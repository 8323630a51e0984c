"""The `train` command."""

import argparse
import logging
import sys
from pathlib import Path

from sentilab.cli.console import run_command
from sentilab.cli.jobs import Job, group_options, plan, search_path_override
from sentilab.cli.overrides import for_hydra, literal
from sentilab.config import check
from sentilab.errors import UserError
from sentilab.runs.folder import RunFolder, new_folder

log = logging.getLogger(__name__)
HELP = """\
Train a text classifier from scratch, and test it.

  train experiment=demo                  synthetic reviews, no download, seconds
  train                                  all of IMDB with the fast recipe, minutes
  train experiment=sampled               the tutorial's model on 2,000 reviews
  train experiment=full recipe=best      any experiment goes with any recipe
  train -m seed=1,2 trainer.lr=1e-4,3e-4 a sweep: one run for each combination
  train resume=RUN                       go on with an interrupted run

experiment: {experiment}
recipe:     {recipe}
tokenizer:  {tokenizer}

Common settings: seed, data.path, data.train_size, data.test_size, data.val_size,
data.max_length, model.d_model, model.num_heads, model.num_layers, model.positions,
model.norm, model.ffn, trainer.epochs, trainer.batch_size, trainer.lr, trainer.device,
hydra.run.dir. IMDB comes from the Hugging Face hub, or from the folder in IMDB_PATH.
"""


def parse(arguments: list[str] | None) -> argparse.Namespace:
    options = {g: ", ".join(group_options(g)) for g in ("experiment", "recipe", "tokenizer")}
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
    if any(word.startswith("resume=") for word in args.overrides):
        return resume(dict(word.partition("=")[::2] for word in args.overrides))
    overrides = [for_hydra(word, args.multirun) for word in args.overrides]
    if args.config_dir:
        overrides.append(search_path_override(args.config_dir.expanduser()))
    jobs = plan(overrides, args.multirun)

    from sentilab.cli.launch import launch  # imports torch, which a typo need not wait for

    if args.cfg:
        launch([*overrides, "--cfg", args.cfg, *["--resolve"] * args.resolve])
        return 0
    folder = claim_folder(jobs, args.multirun)
    key = "hydra.sweep.dir" if args.multirun else "hydra.run.dir"
    overrides = [word for word in overrides if not word.lstrip("+").startswith(f"{key}=")]
    runs = [RunFolder(folder / job.subfolder) for job in jobs]
    if all(map(is_finished, runs)) and not args.multirun:
        return resume({"resume": str(folder)})
    launch([*overrides, f"{key}={literal(str(folder))}", *["--multirun"] * args.multirun])
    return 0 if all(map(is_finished, runs)) else 1


def is_finished(run: RunFolder) -> bool:
    return run.result.exists() and run.read_result().status == "finished"


def claim_folder(jobs: list[Job], sweeping: bool) -> Path:
    """Check every job against its folder, the machine and the data. Only then make a folder."""
    from sentilab.experiment import check_ready

    folder = jobs[0].folder
    if len({job.subfolder for job in jobs}) < len(jobs):
        raise UserError("hydra.sweep.subdir gives two jobs the same folder.")
    for job in jobs:
        if folder is not None:
            RunFolder(folder / job.subfolder).earlier_result(job.config)
    for job in jobs:
        check_ready(job.config)
    return folder or new_folder("sweep" if sweeping else "-".join(jobs[0].choices.values()))


def resume(settings: dict[str, str]) -> int:
    from sentilab.cli.launch import run_job

    run = RunFolder(Path(settings.pop("resume")).expanduser())
    result = run.read_result()
    result.config.trainer.device = settings.pop("trainer.device", result.config.trainer.device)
    if settings:
        raise UserError(
            f"A resumed run keeps its config, so {', '.join(settings)} cannot be set. "
            "Only trainer.device may change."
        )
    check(result.config)
    return run_job(result, run)


def main(arguments: list[str] | None = None) -> int:
    return run_command(lambda: train(parse(arguments)))


if __name__ == "__main__":
    sys.exit(main())
