"""This recipe trains a language model.

It serves `recipe=gpt`, `recipe=mlm` and `recipe=denoise`, which differ only in task and settings.
"""

import logging
import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import nn

from sentilab.config import Config, keys_like
from sentilab.data.tokens import Examples, TokenRows, token_counts
from sentilab.errors import UserError
from sentilab.model.heads import TransformerLM
from sentilab.recipes.recipe import BROKEN_MODEL_MESSAGE, FittedModel, TokenizedData, reads
from sentilab.recipes.stages.budget import apply_language_budget
from sentilab.recipes.stages.token_prediction import TokenPrediction
from sentilab.recipes.stages.training import STACK_SETTINGS, batch_sampler, new_model, train_model
from sentilab.recipes.store import Store
from sentilab.tasks import get_task
from sentilab.tasks.language import LanguageTask
from sentilab.tasks.task import MetricFields
from sentilab.training.scoring import Validation

log = logging.getLogger(__name__)

# `start_from_frequencies` fixes one hidden dimension at this value.
FREQUENCY_SCALE = 8.0


@dataclass(frozen=True)
class FittedLanguageModel(FittedModel):
    """A FittedLanguageModel is tested by its loss on held-out text, and predicts no labels."""

    objective: TokenPrediction
    seen: Examples  # These are the rows that training reached.

    def test(self, examples: Examples) -> tuple[MetricFields, None]:
        loss = self.objective.held_out_loss(self.model, examples.tokens)
        if not math.isfinite(loss):
            raise UserError(BROKEN_MODEL_MESSAGE)
        log.info("Test loss: %.4f.", loss)
        task = cast(LanguageTask, get_task(self.spec.task))
        return task.test_metrics(loss, examples, self.seen, self.spec.tokenizer.vocab_size), None


@reads(STACK_SETTINGS | keys_like("trainer.token_masking", "data.unlabeled"))
def language_model(data: TokenizedData, config: Config, store: Store) -> FittedModel:
    """Train a Transformer to predict the next, masked or corrupted tokens, as the task says."""
    task, spec = cast(LanguageTask, get_task(config.task)), data.spec(config, members={})
    model = cast(TransformerLM, new_model(spec, data, config))
    if not data.start.has_weights and config.model.bias and config.model.norm_type == "layer":
        start_from_frequencies(model, data.train.tokens)

    objective = TokenPrediction(task.targets(data.tokenizer, data.train, config))
    validation = Validation(
        data.val, lambda model, rows: {"val_loss": objective.held_out_loss(model, rows.tokens)}
    )
    training = apply_language_budget(config.trainer, data.train.tokens)
    record = train_model("train", model, objective, data.train, training, store, spec, validation)

    figures = {}
    if losses := [epoch["val_loss"] for epoch in record.history["train"] if data.val]:
        figures["val_loss"] = min(losses) if training.keep == "best" else losses[-1]
    # A run shorter than one epoch reaches only the rows of its first batches.
    batches = list(batch_sampler("train", data.train, training, store))
    steps = record.history["train"][-1]["position"]
    seen = data.train.take(np.concatenate(batches[: int(steps)]))
    return FittedLanguageModel(spec, model, record, figures, None, objective, seen)


@torch.no_grad()
def start_from_frequencies(model: TransformerLM, rows: TokenRows) -> None:
    """Initialise a language model so that it predicts each token's frequency in `rows`.

    A head that is tied to the embeddings has no bias to hold the frequencies, and would distort
    every embedding to learn them. So the last LayerNorm makes hidden dimension 0 a constant, and
    the head's column 0 holds the log frequencies. The model needs a LayerNorm with a bias.
    """
    scores = torch.from_numpy(np.log1p(token_counts(rows, len(model.head))))
    model.head[:, 0] = (scores - scores.mean()) / FREQUENCY_SCALE
    *_, before_the_head = (part for part in model.modules() if isinstance(part, nn.LayerNorm))
    before_the_head.weight[0], before_the_head.bias[0] = 0, FREQUENCY_SCALE
