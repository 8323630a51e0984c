"""This module scores a sample of the validation rows during an epoch.

A run of few epochs then still has a validation curve.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np
from torch import Tensor

from sentilab.config import ModelConfig
from sentilab.data.batches import TextDataset
from sentilab.recipes.stages.budget import tokens_per_epoch
from sentilab.training.callbacks import Callback
from sentilab.training.scoring import Validation
from sentilab.training.trainer import Trainer

FEW_EPOCHS = 5
POINTS, MIN_ROWS = 8, 100
COST = 0.05  # The curve may score this many tokens for each token that training reads.
COSTLY = 5e11  # Scoring takes a CPU about ten seconds when tokens times parameters reach this.


class ValidationCurve(Callback):
    """This callback logs validation scores at evenly spaced steps. The scores decide nothing."""

    def __init__(self, model: ModelConfig) -> None:
        self.model = model

    @contextmanager
    def during_fit(self, trainer: Trainer) -> Iterator[None]:
        self.sample = self._affordable_sample(trainer)
        yield

    def on_step_end(self, trainer: Trainer, batch: Any, totals: Tensor) -> None:
        if self.sample and trainer.state.global_step * POINTS % trainer.batches.total < POINTS:
            trainer.log(self.sample(trainer.model))

    def _affordable_sample(self, trainer: Trainer) -> Validation | None:
        """Return a Validation on a small sample of the rows, or None if the run needs no curve.

        The result is also None if even the smallest sample would take too long to score.
        """
        validation, epochs = trainer.evaluate, trainer.config.epochs or 0
        if not (isinstance(validation, Validation) and validation.rows and epochs < FEW_EPOCHS):
            return None
        rows, train = validation.rows, cast(TextDataset, trainer.batches.loader.dataset).examples
        tokens = epochs * tokens_per_epoch(trainer.config, train.tokens)
        share = COST * tokens / POINTS / max(1, sum(map(len, rows.tokens)))
        count = max(MIN_ROWS, int(share * len(rows)))
        sample = rows.take(np.random.default_rng(0).permutation(len(rows))[:count])
        scored = POINTS * sum(map(len, sample.tokens))
        if scored > 2 * COST * tokens and scored * self.model.block_parameters > COSTLY:
            return None
        return replace(validation, rows=sample)
