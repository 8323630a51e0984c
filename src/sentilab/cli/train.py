"""This module is the `train` command, which starts or resumes a run, a sweep or a search."""

import argparse
import gc
import logging
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from sentilab.analysis.summary import leaderboard, summary
from sentilab.cli import console
from sentilab.cli.console import add_trust_flags, describe_error, run_command, set_up_console
from sentilab.config import typed_keys
from sentilab.errors import LostProcess, UserError
from sentilab.launch.compose import LaunchPlan, first_combination, group_options, plan, use_hydra
from sentilab.launch.request import GROUPS
from sentilab.launch.start import launch
from sentilab.parallel.torchrun import is_distributed
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.utils.progress import NoticeHandler

log = logging.getLogger("sentilab.cli.train")  # Under `torchrun -m`, __name__ is "__main__".
INFO = "all", "config", "defaults", "defaults-tree", "plugins", "searchpath"
HELP = """\
Train a text classifier or a language model from scratch, and test it.

  train experiment=demo                  synthetic reviews, no download, seconds
  train                                  all of IMDB with the fast recipe, a minute or two
  train experiment=sampled               the tutorial's model on 2,000 reviews
  train experiment=full recipe=best      any experiment goes with any recipe
  train data.path=reviews.csv            your own data; see `sentilab inspect` first
  train data.path="*.csv" recipe=linear  several files, and only the linear part: seconds
  train data.path=FILE task=regression   scores; task=multilabel takes several labels a text
  train data.group_column=NAME ...       split by group; data.time_column tests on the newest rows
  train recipe=transformer               a Transformer alone, to change and learn from
  train -m seed=1,2 trainer.lr=1e-4,3e-4 a sweep: one run for each combination
  train sweep=learning_rate              a ready sweep; hydra/launcher=joblib runs it in parallel
  train sweep=tutorial                   the tutorial's study of accuracy against data size
  train sweep=ladder                     from the tutorial to recipe=transformer, in small changes
  train search.trials=20                 tune the recipe on validation rows; or search.minutes=10
  train data.path=FILE data.folds=5      cross-validation, for a few hundred rows
  train recipe=gpt                       a language model, for `sentilab generate`
  train init_from=RUN                    go on from a classifier, or from gpt, mlm or denoise
  train recipe=pretrained data.path=FILE the most accurate: it adds a published encoder, in minutes
  train data.classes=FILE ...            start from the classes' names, with few labels or none
  train data.path=FILE teacher=RUN       a small model that learns from another model's answers
  train init_from=OWNER/NAME             a BERT, RoBERTa, ModernBERT or GPT-2 from the hub, alone
  train model.ffn=moe model.mixer=ssm    experts, and state-space layers in place of attention
  train model.pooling=my_blocks.Pooling  a class of yours; also model.ffn and model.mixer
  train trainer.devices=2                one run on two GPUs, or in two processes
  train logger=mlflow                    send the curves and the result to MLflow; or logger=wandb
  train resume=RUN                       go on with an interrupted run, sweep or search
  train resume=RUN trainer.epochs=20     train a finished run further, as a new run
  train --config-path RUN/.hydra         repeat a run from its stored config

experiment: {experiment}
recipe:     {recipe}
tokenizer:  {tokenizer}
sweep:      {sweep}
cluster:    {cluster}
logger:     {logger}

Common settings: seed, data.path, data.train_size, data.test_size, data.val_size,
data.max_length, model.d_model, model.num_heads, model.num_layers, model.positions,
model.norm, model.ffn, trainer.epochs, trainer.batch_size, trainer.lr, trainer.device,
trainer.metric, hydra.run.dir. IMDB comes from the Hugging Face hub, or from IMDB_PATH.
"""


def parse(arguments: list[str] | None) -> argparse.Namespace:
    """Parse the arguments of `train`, or those in sys.argv if `arguments` is None."""
    options = {group: ", ".join(group_options(group)) for group in GROUPS}
    parser = argparse.ArgumentParser(
        "train", description=HELP.format(**options), formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("-m", "--multirun", action="store_true", help="run a sweep")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: expand ${...}")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder of your own configs")
    parser.add_argument(
        "-cp", "--config-path", type=Path, help="a run's .hydra folder, to repeat it"
    )
    parser.add_argument("-cn", "--config-name", default="config", help="the file in --config-path")
    parser.add_argument(
        "-i",
        "--info",
        nargs="?",
        const="all",
        choices=INFO,
        help="print how Hydra finds the config",
    )
    add_trust_flags(parser)
    return parser.parse_intermixed_args(arguments)


def train(args: argparse.Namespace) -> int:
    """Train as the arguments ask, print the results, and return the exit code."""
    config_file = chosen_config_file(args)
    if args.cfg or args.info:
        if "resume" in typed_keys(args.overrides):
            raise UserError(
                "--cfg and --info are for a new run. A resumed run's config is in its result.json."
            )
        return show_config(plan(args.overrides, args.multirun, args.config_dir, config_file), args)
    console.stop_spinning_if_busy()
    # Imports and data rows make millions of objects, and few of them are garbage.
    gc.set_threshold(200_000)
    with tempfile.TemporaryDirectory() as shown_warnings:
        runner = partial(run_and_report, Path(shown_warnings))
        launched = launch(args.overrides, runner, args.multirun, args.config_dir, config_file)
    if launched.summary:
        console.show(launched.summary)
    if not launched.is_sweep:
        return launched.outcome
    if finished := [run for run in launched.runs if run.is_finished()]:
        console.show(f"\n{leaderboard(RunFolder(launched.folder), finished)}")
    if failed := [str(run) for run in launched.runs if run not in finished]:
        raise UserError(
            f"These jobs failed or were stopped: {', '.join(failed)}. Their train.log says why. "
            f"To resume them: {RunFolder(launched.folder).resume_command}"
        )
    return 0


def chosen_config_file(args: argparse.Namespace) -> Path | None:
    """Return the file given by --config-path and --config-name, or None for the built-in config."""
    name = args.config_name.removesuffix(".yaml")
    if args.config_path is not None:
        return args.config_path / f"{name}.yaml"
    if name == "config":
        return None
    if (experiment := name.rpartition("/")[2]) in group_options("experiment"):
        raise UserError(
            f"{experiment} is an experiment. Choose it with: train experiment={experiment}"
        )
    raise UserError(
        f"--config-name {name} needs --config-path, the folder that holds that file. "
        f"For an experiment of yours, use: train --config-dir DIR experiment={experiment}"
    )


def show_config(planned: LaunchPlan, args: argparse.Namespace) -> int:
    """Print the first job's config, or with --info, Hydra's account of how it is composed."""
    job, words = planned.jobs[0], first_combination(planned.overrides)
    # Hydra does not know what comes from a parent or from a stored config.
    if args.cfg == "job" and (job.config.init_from or args.config_path):
        print(OmegaConf.to_yaml(asdict(job.config)), end="")
        return 0
    with use_hydra() as hydra:
        if args.cfg:
            hydra.show_cfg("config", words, args.cfg, None, args.resolve)
        else:
            hydra.show_info(args.info, "config", words)
    return 0


def run_and_report(shown_warnings: Path, job: Job, splits: Any) -> int:
    """Run one job, print its summary or its error, and return an exit code.

    An error is not raised, so that the other jobs of a sweep still run. `shown_warnings` is a
    folder that records which warnings have been printed.
    """
    from sentilab.launch.jobs import run_job
    from sentilab.launch.memory import explain_lack_of_memory

    set_up_console()  # A sweep's launcher may have started this job in a new process.
    threading.excepthook = _leave_disk_errors_to_main_thread
    log.info("Run folder: %s", run := job.run)
    try:
        with _deduplicate_warnings(shown_warnings), explain_lack_of_memory(job.config):
            result = run_job(job, splits)
    except KeyboardInterrupt:
        log.info("Interrupted. To go on from where it stopped:\n  %s", run.resume_command)
        raise
    except (OSError, LostProcess) as error:
        log.error(
            "%s To go on once that is fixed:\n  %s", describe_error(error), run.resume_command
        )
    except UserError as error:
        log.error("%s: %s", run, error)
    except Exception:
        log.error("%s failed:\n%s", run, traceback.format_exc().rstrip())
    else:
        # A sweep lists its runs' warnings under the leaderboard.
        console.show(summary(replace(result, warnings=[]) if job.launcher else result, run))
        return 0
    return 1


@contextmanager
def _deduplicate_warnings(shown: Path) -> Iterator[None]:
    """Print each distinct warning only once across all jobs of a command.

    Each printed warning leaves a marker file in the folder `shown`, because the jobs may run in
    several processes.
    """

    def is_new(record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        mark = shown / sha256(ascii(record.getMessage()).encode()).hexdigest()
        try:
            mark.touch(exist_ok=False)
        except OSError as error:  # The folder may be missing, for example on a cluster's node.
            return not isinstance(error, FileExistsError)
        return True

    [notices] = (handler for handler in console.log.handlers if isinstance(handler, NoticeHandler))
    notices.addFilter(is_new)
    try:
        yield
    finally:
        notices.removeFilter(is_new)


def _leave_disk_errors_to_main_thread(failure: threading.ExceptHookArgs) -> None:
    """Print a background thread's uncaught exception, unless it is an OSError."""
    # TensorBoard's writer thread passes its error to the main thread, which reports it.
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)


def main(arguments: list[str] | None = None) -> int:
    """Run `train` with these arguments, and return its exit code."""
    args = parse(arguments)
    if not is_distributed():
        return run_command(partial(train, args), args)

    from sentilab.launch.workers import run_as_rank

    return run_command(lambda: run_as_rank(lambda: train(args)), args)


if __name__ == "__main__":
    sys.exit(main())
