"""Whether a run can go on. Each step is deterministic, so a damaged file can be made again."""

import logging
from pathlib import Path

from sentilab.config import flatten, typed_keys
from sentilab.config.keys import as_word
from sentilab.config.schema import DATA_KEYS
from sentilab.errors import Damaged, UserError
from sentilab.runs.checkpoints import read_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.migrations import UNUSED_BY_A_GATE
from sentilab.runs.result import Result, train_command
from sentilab.runs.row_files import KeptMistakes, read_answers, read_seen
from sentilab.runs.saved_model import load_model
from sentilab.utils.files import short_path

log = logging.getLogger(__name__)

STEPS_WITH_WEIGHTS = "train", "student", "neural_teacher", "pretrain"  # the latest first
OF_THE_TOKENIZER = "tokenizer", "data.max_length", "data.strip_breaks", "data.normalise"
FROM_THE_WEIGHTS = "model", "init_", *OF_THE_TOKENIZER
OF_THE_RECIPE = "recipe", "steps.", "trainer"


def damage_to_outputs(run: RunFolder, result: Result) -> str | None:
    """What is wrong with a finished run's model or its stored answers."""
    try:
        load_model(run.model)
        if result.labels and result.n_test:
            read_answers(run.predictions, result.task)
        if run.val_predictions.exists():
            read_answers(run.val_predictions, result.task)
        if run.mistakes.exists():
            KeptMistakes.read(run.mistakes)
    except Damaged as error:
        return str(error)
    return None


def set_damaged_steps_aside(run: RunFolder) -> None:
    """Under another name, so that the run takes those steps again and nothing is deleted."""
    readers = dict.fromkeys(run.checkpoints.glob("*.pt"), read_state)
    for path, read in [*readers.items(), (run.inherited_texts, read_seen)]:
        try:
            if path.exists():
                read(path)
        except Damaged as error:
            aside = path.replace(path.with_name(f"{path.name}.damaged"))
            log.warning("%s It is kept as %s, and made again from the start.", error, aside.name)


def require_same_training(run: RunFolder, result: Result) -> None:
    """A run that began with a setting that has since been removed cannot go on as it began."""
    retired = result.retired_settings
    if retired and _has_gate(run, result):
        retired = {key: value for key, value in retired.items() if key not in UNUSED_BY_A_GATE}
    if retired:
        used = ", ".join(f"{key}={as_word(value)}" for key, value in retired.items())
        raise UserError(
            f"It began with {used}, which this release no longer has in that form, so it cannot "
            f"go on in the same way. {_way_on(run, result)}"
        )


def _has_gate(run: RunFolder, result: Result) -> bool:
    """Where the data decides that, the linear step's file shows it."""
    if not (linear := run.checkpoints / "linear.pt").exists():
        return bool(result.config.model.gate)
    return len(read_state(linear)["tensors"].get("fold_weights", [])) > 0


def _way_on(run: RunFolder, result: Result) -> str:
    """Return the advice for a run that cannot resume, with a command that works today."""
    files = (run.checkpoints / f"{step}.pt" for step in STEPS_WITH_WEIGHTS)
    if (weights := next((file for file in files if file.exists()), None)) is None:
        words = _words_that_exist(result).values()
        return f"It has no weights yet. To start again: {train_command([*result.flags, *words])}"
    return f"To go on from its weights: {command_from_weights(result, weights)}"


def command_from_weights(result: Result, weights: Path, *extra: str) -> str:
    """Return the command that trains on a run's data, starting from a run or a checkpoint."""
    # A classifier goes on with the recipe that suits its weights, which has settings of its own.
    dropped = (*FROM_THE_WEIGHTS, *OF_THE_RECIPE) if result.labels else FROM_THE_WEIGHTS
    words, replaced = _words_that_exist(result), typed_keys(extra)
    kept = [words[key] for key in words if not (key.startswith(dropped) or key in replaced)]
    return train_command([*result.flags, f"init_from={short_path(weights)}", *kept, *extra])


def _words_that_exist(result: Result) -> dict[str, str]:
    """Return the run's overrides by key, without those that this release no longer has."""
    values, words = flatten(result.config), {}
    for word in result.overrides:
        key = min(typed_keys([word]))
        if key in DATA_KEYS and isinstance(values[key], str):  # This path works from any folder.
            words[key] = f"{key}={values[key]}"
        elif key in values or ("." not in key and key not in ("sweep", "cluster")):
            words[key] = word
    return words
