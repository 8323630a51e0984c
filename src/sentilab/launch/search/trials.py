"""This module tunes a recipe's hyperparameters with Optuna (Akiba et al. 2019).

Trial 0 uses the default settings. The tree-structured Parzen estimator (TPE) proposes the later
trials, and poor trials are *pruned*, which means stopped early.

Optuna's study is rebuilt from search.json before each trial, so a search that was killed resumes
exactly as it would have continued.
"""

import logging
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import TrialState, create_trial

from sentilab import tracking
from sentilab.config import Config, flatten, typed_keys, with_values
from sentilab.config.keys import format_override_value, unmet_needs
from sentilab.data.splits import Splits
from sentilab.errors import LostProcess, UserError
from sentilab.launch.compose import LaunchPlan
from sentilab.launch.jobs import run_job
from sentilab.launch.memory import explain_lack_of_memory
from sentilab.launch.preflight import check_ready, planned_result, require_same_code
from sentilab.launch.search.record import SearchRecord, Trial
from sentilab.launch.search.space import (
    build_search_space,
    distribution,
    is_in_range,
    round_value,
    with_trial_values,
)
from sentilab.launch.task_choice import VAL_SHARE
from sentilab.metrics import merit
from sentilab.recipes.unused_settings import unused_settings
from sentilab.runs.folder import MOVABLE_KEYS, RunFolder, new_folder
from sentilab.runs.job import Job
from sentilab.runs.lineage import require_same_data
from sentilab.runs.ranking import why_rows_cannot_rank
from sentilab.tasks import get_task
from sentilab.training.callbacks import Callback
from sentilab.training.interrupts import raise_interrupts
from sentilab.training.state import Metrics, derive_seed
from sentilab.training.trainer import Trainer
from sentilab.utils.progress import mute_notices

log = logging.getLogger(__name__)
RANDOM_TRIALS, MAX_TRIALS, TRIALS_TO_RANK = 6, 1000, 3
# Pruning begins once this many trials have finished, and spares this percentage of each trial.
UNPRUNED_TRIALS, UNPRUNED_PER_CENT = 5, 25
# A trial continues if it is within this top percentage of the finished trials. The median would
# prune too many, because the finished trials are already the better ones.
KEPT_PER_CENT = 75
FOLDS = 5
MAX_DRAWS = 500  # The search ends if this many draws find no untried settings.
# TPE ignores failed trials, so they are reported as pruned without a score, which counts as bad.
STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.PRUNED}
# A key's importance is judged on this top share of the trials. A tenth would be too few trials.
TOP_SHARE = 0.5


class PrunedTrial(Exception):
    """The search has stopped an unpromising trial early."""

    run_status = "pruned"  # A tracker is told this in place of "failed".


def begin_search(planned: LaunchPlan) -> tuple[RunFolder, SearchRecord, Splits]:
    """Check a search before any folder is made, and return its folder, record and data.

    If the folder already holds the same search, that search continues with the new limits on trials
    and minutes.
    """
    if planned.is_sweep:
        raise UserError(
            "A search does not go with a sweep. To search over several values, write them as in "
            "search.space.trainer.lr=1e-3,1e-2."
        )
    [job], search = planned.jobs, planned.search
    config, typed = job.config, typed_keys(job.overrides)
    words = [word for word in job.overrides if not word.lstrip("+~").startswith("search")]
    limits = (f"search.{name}" for name in ("trials", "minutes") if getattr(search, name))
    # A limit that was not typed came from a config file. The trials' overrides switch it off.
    words += [f"{key}=null" for key in limits if key not in typed]
    if not (config.data.val_size or config.data.val_path or "data.val_size" in typed):
        config = with_values(config, {"data.val_size": VAL_SHARE})
        words.append(f"data.val_size={VAL_SHARE}")
    splits = check_ready(config)
    data = config.data
    may_fold = not ({"data.val_size", "data.folds"} & typed or data.val_path or data.time_column)
    if may_fold and splits.val and why_rows_cannot_rank([planned_result(config, splits)]):
        log.info("There are few validation rows, so each trial is scored on %d folds.", FOLDS)
        config = with_values(config, {"data.folds": FOLDS})
        words.append(f"data.folds={FOLDS}")
        splits = check_ready(config)
    if not (splits.val or config.data.folds):
        raise UserError("A search needs validation rows. Set data.val_size=0.2 or data.folds=5.")
    if reason := why_rows_cannot_rank([planned_result(config, splits)]):
        raise UserError(f"This search could not pick a winner. {reason}")
    search = replace(search, space=build_search_space(planned, unused_settings(config, splits)))
    metric = config.trainer.metric if get_task(config.task).has_labels else "loss"
    if metric == "accuracy" and "trainer.metric" not in typed:
        metric = "loss"  # Trials differ by only a few rows, so the best accuracy is mostly luck.
    record = SearchRecord(config, words, job.choices, search, metric, flags=job.flags)

    folder = RunFolder(job.folder or new_folder("search"))
    if folder.search_record.exists():
        earlier = SearchRecord.read(folder.search_record)
        asked = _with_devices_of(earlier.config, config), search.space, metric
        if asked != (earlier.config, earlier.search.space, earlier.metric):
            raise UserError(f"{folder} holds another search. Choose another folder.")
        if folder.trial(0).result.exists():
            require_same_code(folder.trial(0).read_result(), folder)
        record = replace(earlier, config=config, search=search)
    elif folder.path.is_file() or any(folder.path.glob("[!.]*")):
        raise UserError(f"{folder} is in the way. Choose a new or empty folder as hydra.run.dir.")
    return folder, record, splits


def run_search(
    search: RunFolder,
    record: SearchRecord,
    splits: Splits | None,
    logger: tracking.LoggerConfig,
    callbacks: Sequence[Callback],
) -> Job:
    """Run the remaining trials, and return the job that tests the winner in its own folder.

    Every trial is given the `callbacks`.
    """
    with search.hold_lock(), raise_interrupts(), _quiet_optuna():
        splits = splits or check_ready(record.config)
        if search.trial(0).result.exists():
            default = search.trial(0).read_result()
            require_same_data(default, search, splits)
            if (
                default.status == "finished"
                and default.retired_settings
                and _should_continue(record)
            ):
                raise UserError(
                    f"{search} began with {', '.join(default.retired_settings)}, which this "
                    "release no longer has, so new trials would not compare. Start a new search."
                )
        record.write(search.search_record)
        tracking.set_logger(search, logger, "search")
        log.info("Searching over %s in %s.", ", ".join(record.search.space), search)
        try:
            while _should_continue(record):
                if not _run_trial(search, record, splits, callbacks):
                    log.info("The search ends early: it finds no settings that it has not tried.")
                    break
        except (KeyboardInterrupt, LostProcess, OSError):
            log.info("To go on with the search:\n  %s", search.resume_command)
            raise
        record.importances = _importances(record)
        _promote_winner(search, record)
    winner = Job.from_result(search.winner.read_result(), search.winner)
    tracking.add_to_group(search, winner, f"winner (trial {record.winner})")
    return replace(winner, config=_with_devices_of(record.config, winner.config))


def _with_devices_of(other: Config, config: Config) -> Config:
    """Return `config` with the device settings of `other`."""
    return with_values(config, {key: flatten(other)[key] for key in MOVABLE_KEYS})


def _should_continue(record: SearchRecord) -> bool:
    """Return whether the search should run another trial.

    The time limit assumes that the next trial takes the mean time of the earlier ones. The search
    also ends if trial 0 shows that no searched key has an effect.
    """
    trials, limits = record.trials, record.search
    if not trials or trials[-1].state == "running":
        return True
    seconds_after_next = sum(trial.seconds for trial in trials) * (1 + 1 / len(trials))
    in_time = seconds_after_next <= 60 * (limits.minutes or math.inf)
    return in_time and len(trials) < (limits.trials or MAX_TRIALS) and bool(trials[0].values)


def _trial_job(search: RunFolder, record: SearchRecord, number: int) -> Job:
    """Return the job for the trial with this number. Trial 0 uses the search's config unchanged."""
    values = record.trials[number].values if number else {}
    words = [word for word in record.overrides if not typed_keys([word]) & values.keys()]
    words += [f"{key}={format_override_value(value)}" for key, value in values.items()]
    config = with_trial_values(record.config, values) if values else record.config
    return Job(
        config,
        words,
        record.choices,
        search.trial(number).path,
        skips_test=True,
        flags=record.flags,
    )


def _run_trial(
    search: RunFolder, record: SearchRecord, splits: Splits, callbacks: Sequence[Callback]
) -> bool:
    """Run and record one trial. Return False if no untried settings could be found.

    An interrupted trial is resumed. Afterwards, only the best trial keeps its weights.
    """
    running = record.trials and record.trials[-1].state == "running"
    interrupted = record.trials.pop() if running else None
    if (proposal := _propose(record)) is None:
        return False
    number, (asked, values) = len(record.trials), proposal
    record.trials.append(trial := interrupted or Trial(values))
    record.write(search.search_record)

    started, pruning = time.monotonic(), Pruning(asked, trial, record.metric)
    try:
        job = _trial_job(search, record, number)
        tracking.add_to_group(search, job, f"trial {number}")
        with mute_notices() if number else nullcontext(), explain_lack_of_memory(job.config):
            result = run_job(job, splits, [*callbacks, pruning])
    except PrunedTrial:
        trial.state = "pruned"
        replace(job.run.read_result(), status="pruned").write(job.run.result)
    except UserError as error:
        if number == 0 or isinstance(error, LostProcess):
            raise
        trial.state = "failed"
        log.warning("Trial %d failed. %s", number, error)
    else:
        trial.state, trial.loss, trial.accuracy = "finished", result.val_loss, result.val_accuracy
        trial.score = result.score("val", record.metric)
        if number == 0:  # Trial 0 shows which keys have no effect on this data.
            used = flatten(result.config) | result.resolved
            unused = {key for key, value in result.resolved.items() if value is None}
            trial.values = {key: used[key] for key in record.search.space if key not in unused}
    trial.seconds = time.monotonic() - started
    record.write(search.search_record)

    words = " ".join(f"{key}={format_override_value(value)}" for key, value in trial.values.items())
    log.info("trial %d: %s  %s", number, trial.format_score(record.metric), words)
    for beaten in set(range(number + 1)) - {record.best_trial()}:
        _discard_weights(search.trial(beaten))
    return True


def _propose(record: SearchRecord) -> tuple[optuna.Trial, dict[str, Any]] | None:
    """Return an Optuna trial with settings that no trial has had, or None if none is found.

    TPE tends to repeat its best settings, so a repeat is replaced by a random draw. Settings that
    differ only in keys without an effect count as a repeat.
    """

    def effective_values(values: dict[str, Any]) -> dict[str, Any]:
        unused = unmet_needs(with_values(record.config, values))
        return {key: value for key, value in values.items() if key not in unused}

    study, space = _build_study(record), _space(record)
    tried = [effective_values(trial.values) for trial in record.trials]
    fallback = optuna.samplers.RandomSampler(derive_seed(record.config.seed, "redraw", len(tried)))
    for _ in range(MAX_DRAWS):
        asked = study.ask(space)
        values = {key: round_value(space[key], value) for key, value in asked.params.items()}
        if values not in tried and effective_values(values) not in tried:
            return asked, values
        study.sampler = fallback
    return None


def _space(record: SearchRecord) -> dict[str, optuna.distributions.BaseDistribution]:
    """Return the distribution of each searched key that had an effect in trial 0."""
    keys = record.trials[0].values if record.trials else {}
    return {key: distribution(key, record.search.space[key]) for key in keys}


def _build_study(record: SearchRecord) -> optuna.Study:
    """Build an Optuna study that holds the recorded trials."""
    seed, space = derive_seed(record.config.seed, "search", len(record.trials)), _space(record)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed),
        pruner=optuna.pruners.PercentilePruner(KEPT_PER_CENT, UNPRUNED_TRIALS, UNPRUNED_PER_CENT),
    )
    for trial in record.trials:
        if trial.state in STATES:
            params = {
                key: value for key, value in trial.values.items() if is_in_range(space[key], value)
            }
            curve = [] if trial.state == "failed" else trial.curve
            study.add_trial(
                create_trial(
                    state=STATES[trial.state],
                    value=None if trial.score is None else merit(record.metric, trial.score),
                    params=params,
                    distributions={key: space[key] for key in params},
                    intermediate_values={int(at): merit(record.metric, y) for at, y in curve},
                )
            )
    return study


class Pruning(Callback):
    """This callback stops a trial that is behind most finished trials at the same point."""

    def __init__(self, asked: optuna.Trial, trial: Trial, metric: str) -> None:
        self.asked, self.trial, self.metric = asked, trial, metric
        self.fold_scores: list[float] = []

    def on_epoch_end(self, trainer: Trainer, scores: Metrics) -> None:
        if trainer.name == "train" and (key := f"val_{self.metric}") in scores:
            total = trainer.batches.total
            self._report_and_prune(
                [[epoch["position"] / total, epoch[key]] for epoch in trainer.state.history]
            )

    def on_fold_end(self, number: int, folds: int, scores: Metrics) -> None:
        self.fold_scores.append(scores[f"val_{self.metric}"])
        self._report_and_prune(
            [[n / folds, fmean(self.fold_scores[:n])] for n in range(1, number + 1)]
        )

    def _report_and_prune(self, curve: list[list[float]]) -> None:
        """Report the trial's curve to Optuna, and raise PrunedTrial if the trial should stop.

        Each point of `curve` is a share of the training, from 0 to 1, and the validation score
        there.
        """
        by_percent = {round(100 * share): score for share, score in curve}
        self.trial.curve = [[percent, score] for percent, score in by_percent.items()]
        reported = self.asked.study.trials[-1].intermediate_values
        for percent in by_percent.keys() - reported.keys():
            self.asked.report(merit(self.metric, by_percent[percent]), percent)
        if max(by_percent) < 100 and self.asked.should_prune():
            raise PrunedTrial("It was behind most of the earlier trials.")


def _importances(record: SearchRecord) -> dict[str, float]:
    """Return each key's importance, or {} if the finished trials are too few or too alike."""
    study, keys = _build_study(record), list(_space(record))
    finished = study.get_trials(states=[TrialState.COMPLETE])
    if len({trial.value for trial in finished if len(trial.params) == len(keys)}) < TRIALS_TO_RANK:
        return {}
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=TOP_SHARE)
    shares = optuna.importance.get_param_importances(study, evaluator=evaluator, params=keys)
    return {key: float(share) for key, share in shares.items()}


def _promote_winner(search: RunFolder, record: SearchRecord) -> None:
    """Copy the best trial to the winner's folder, as a run that stopped just before its test.

    If an extended search has found a new winner, the earlier winner's folder is renamed and kept.
    """
    best, winner = record.best_trial(), search.winner
    if record.winner not in (None, best) and winner.path.exists():
        kept = winner.path.rename(search.path / f"earlier_winner_{record.winner}")
        log.warning("The test rows have been used once already, for %s.", RunFolder(kept))
    record.winner = best
    record.write(search.search_record)
    if not winner.path.exists():
        draft = RunFolder(search.path / ".winner")
        # The trial's tracking.json is not copied, so the winner gets its own entry in a tracker.
        own_entry = shutil.ignore_patterns(tracking.RECORD)
        shutil.copytree(search.trial(best).path, draft.path, ignore=own_entry, dirs_exist_ok=True)
        result = replace(draft.read_result(), status="interrupted", finished_at=None)
        replace(result, skips_test=False).write(draft.result)
        draft.path.rename(winner.path)
    _discard_weights(search.trial(best))


def _discard_weights(trial: RunFolder) -> None:
    for folder in (trial.model, trial.checkpoints):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    """Hide Optuna's log messages within the block, except for errors."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
