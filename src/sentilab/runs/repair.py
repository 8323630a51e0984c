"""Finding the damage in a run folder. Each step is deterministic, so its file can be made again."""

import logging

from sentilab.runs.checkpoints import read_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.formats import Damaged
from sentilab.runs.mistakes import KeptMistakes
from sentilab.runs.predictions import StoredPredictions
from sentilab.runs.result import Result
from sentilab.runs.saved_model import load_model
from sentilab.runs.seen_file import read_seen

log = logging.getLogger(__name__)


def damage_to_outputs(run: RunFolder, result: Result) -> str | None:
    """What is wrong with a finished run's model or its stored answers."""
    try:
        load_model(run.model)
        if result.test_accuracy is not None:
            StoredPredictions.read(run.predictions)
        if run.val_predictions.exists():
            StoredPredictions.read(run.val_predictions)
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
