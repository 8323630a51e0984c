"""These two classes are all that the tutorial's recipe knows of the program around it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sentilab.data.tokens import TextTokenizer
from sentilab.model.heads import SequenceClassifier
from sentilab.training.callbacks import Callback
from sentilab.training.checkpoint_format import CheckpointFormat
from sentilab.training.state import Metrics


@dataclass
class RunFiles:
    """This class tells a recipe where and how to write. The `train` command passes a subclass."""

    checkpoint: Path
    tensorboard: Path

    def checkpoint_format(self, tokenizer: TextTokenizer) -> CheckpointFormat:
        """Return the object that saves and loads the checkpoint, perhaps with the tokenizer."""
        return CheckpointFormat()

    def extra_callbacks(self, tokenizer: TextTokenizer) -> list[Callback]:
        """Return the caller's own callbacks, such as one that tests the model after each epoch."""
        return []


class TrainedClassifier(NamedTuple):
    """A recipe returns its model, the tokenizer that feeds it, and each epoch's metrics."""

    model: SequenceClassifier
    tokenizer: TextTokenizer
    history: list[Metrics]
