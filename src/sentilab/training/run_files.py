"""This module defines what the tutorial's recipe receives from its caller, and what it returns.

That recipe is the function `reference` in recipes/reference.py.
"""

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
        """Return the object that saves and loads checkpoints.

        This version ignores `tokenizer`. A subclass can store the tokenizer in each checkpoint.
        """
        return CheckpointFormat()

    def extra_callbacks(self, tokenizer: TextTokenizer) -> list[Callback]:
        """Return the caller's own callbacks, such as one that tests the model after each epoch."""
        return []


class TrainedClassifier(NamedTuple):
    """A TrainedClassifier holds a recipe's model, its tokenizer, and each epoch's metrics."""

    model: SequenceClassifier
    tokenizer: TextTokenizer
    history: list[Metrics]
