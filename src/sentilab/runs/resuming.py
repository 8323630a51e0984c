"""This module checks whether a run can be resumed, and gives advice if it cannot.

Each stage of a recipe is deterministic, so a damaged file can be made again.
"""

import logging
from pathlib import Path

from sentilab.config import flatten, typed_keys
from sentilab.config.keys import format_override_value
from sentilab.config.schema import DATA_KEYS
from sentilab.errors import DamagedFile, UserError
from sentilab.runs.checkpoints import read_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.migrations import retired_in_use
from sentilab.runs.result import Result, train_command
from sentilab.runs.row_files import KeptMistakes, read_answers, read_seen
from sentilab.runs.saved_model import load_model
from sentilab.utils.files import short_path

log = logging.getLogger(__name__)

# These stages save weights in a checkpoint. The latest stage comes first.
STAGES_WITH_WEIGHTS = "train", "student", "neural_teacher", "pretrain"
# A command that starts from a run's weights drops the overrides that have these prefixes.
TOKENIZER_KEYS = "tokenizer", "data.max_length", "data.strip_breaks", "data.normalise"
KEYS_FIXED_BY_WEIGHTS = "model", "init_", *TOKENIZER_KEYS
RECIPE_KEYS = "recipe", "steps.", "trainer"


def find_output_damage(run: RunFolder, result: Result) -> str | None:
    """Return a message about damage to a finished run's model or stored answers, or None."""
    try:
        load_model(run.model)
        if result.labels and result.n_test:
            read_answers(run.predictions, result.task)
        if run.val_predictions.exists():
            read_answers(run.val_predictions, result.task)
        if run.mistakes.exists():
            KeptMistakes.read(run.mistakes)
    except DamagedFile as error:
        return str(error)
    return None


def set_damaged_stages_aside(run: RunFolder) -> None:
    """Rename a run's damaged checkpoints to *.damaged, so that their stages are repeated.

    A damaged record of the ancestors' texts is renamed too. Nothing is deleted.
    """
    readers = dict.fromkeys(run.checkpoints.glob("*.pt"), read_state)
    for path, read in [*readers.items(), (run.inherited_texts, read_seen)]:
        try:
            if path.exists():
                read(path)
        except DamagedFile as error:
            aside = path.replace(path.with_name(f"{path.name}.damaged"))
            log.warning("%s It is kept as %s, and made again from the start.", error, aside.name)


def require_same_training(run: RunFolder, result: Result) -> None:
    """Raise UserError if a run began with a setting that this release has removed.

    Without that setting, the rest of the run would train differently from its beginning.
    """
    if not result.retired_settings:
        return
    linear = run.checkpoints / "linear.pt"
    tensors = read_state(linear)["tensors"] if linear.exists() else None
    if retired := retired_in_use(result.retired_settings, result.config.model, tensors):
        used = ", ".join(f"{key}={format_override_value(value)}" for key, value in retired.items())
        raise UserError(
            f"The run began with {used}, which this release no longer has in that form, so the "
            f"run cannot be resumed. {_restart_advice(run, result)}"
        )


def _restart_advice(run: RunFolder, result: Result) -> str:
    """Return the advice for a run that cannot be resumed, with a command that works."""
    files = (run.checkpoints / f"{stage}.pt" for stage in STAGES_WITH_WEIGHTS)
    if (weights := next((file for file in files if file.exists()), None)) is None:
        words = _valid_overrides(result).values()
        return f"It has no weights yet. To start again: {train_command([*result.flags, *words])}"
    return f"To go on from its weights: {command_from_weights(result, weights)}"


def command_from_weights(result: Result, weights: Path, *extra: str) -> str:
    """Return the command that trains on a run's data, starting from a run or a checkpoint.

    `extra` holds further overrides, which replace the run's overrides of the same keys.
    """
    # A classifier goes on with the recipe that suits its weights, which has settings of its own.
    dropped = (*KEYS_FIXED_BY_WEIGHTS, *RECIPE_KEYS) if result.labels else KEYS_FIXED_BY_WEIGHTS
    words, replaced = _valid_overrides(result), typed_keys(extra)
    kept = [words[key] for key in words if not (key.startswith(dropped) or key in replaced)]
    return train_command([*result.flags, f"init_from={short_path(weights)}", *kept, *extra])


def _valid_overrides(result: Result) -> dict[str, str]:
    """Return the run's overrides by key, without those that this release no longer has."""
    values, words = flatten(result.config), {}
    for word in result.overrides:
        key = min(typed_keys([word]))
        if key in DATA_KEYS and isinstance(values[key], str):  # This path works from any folder.
            words[key] = f"{key}={values[key]}"
        elif key in values or ("." not in key and key not in ("sweep", "cluster")):
            words[key] = word
    return words
