"""This module pretrains an encoder by masked-token prediction, before it sees any label."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config, keys_like
from sentilab.config.schema import ENCODER
from sentilab.data.batches import Batch
from sentilab.data.tokens import Examples
from sentilab.model.transformer import Transformer
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages.best import stage_settings
from sentilab.recipes.stages.training import train_model
from sentilab.recipes.store import Store
from sentilab.tasks.token_targets import MaskedTokens
from sentilab.utils.devices import to_device

MAX_CANDIDATES = 1024  # At most this many tokens are masked in a batch.


def pretraining_settings(config: Config) -> set[str]:
    """Return the config keys that pretraining and the LSA n-gram vectors read."""
    inherits = config.init_from and config.init_weights
    if config.steps.pretrain.token_budget or (config.model.lsa_width != 0 and not inherits):
        return keys_like("steps.pretrain.*", "data.unlabeled")
    return keys_like("steps.pretrain.*")


def pretrain(encoder: Transformer, data: TokenizedData, config: Config, store: Store) -> Record:
    """Train the encoder to predict masked tokens in the training and unlabeled texts.

    Nothing happens if `steps.pretrain.token_budget` is 0.
    """
    if not config.steps.pretrain.token_budget:
        return Record()
    rows = data.train.tokens + data.unlabeled
    training = stage_settings(config.trainer, config.steps.pretrain)
    masking = MaskedTokens(data.tokenizer, rows, training.token_masking, MAX_CANDIDATES)

    # The n-gram embeddings are detached during pretraining, so that only the labels train them.
    ngrams, encoder.embedding.ngrams = encoder.embedding.ngrams, None
    encoder_config = replace(config, task=ENCODER, model=replace(config.model, ngram_buckets=0))
    model, objective = MaskedTokenModel(encoder), InBatchPrediction(masking)
    examples = Examples(rows, np.zeros(len(rows)))
    record = train_model(
        "pretrain", model, objective, examples, training, store, data.spec(encoder_config, {})
    )
    encoder.embedding.ngrams = ngrams
    return record


class MaskedTokenModel(nn.Module):
    """This model guesses masked tokens more cheaply than a TransformerLM does.

    It chooses only among the M tokens that are masked in the batch, and not among all V tokens.
    """

    def __init__(self, encoder: Transformer) -> None:
        super().__init__()
        self.encoder = encoder
        self.transform = nn.Linear(encoder.config.d_model, encoder.config.d_model)

    def forward(self, ids: Tensor, lengths: Tensor, places: Tensor, answers: Tensor) -> Tensor:
        """Return logits [M, M] that score each of the M `answers` at each of the M `places`.

        A row of `places` is the (text, position) of a masked token, and `answers` holds the ids of
        the tokens that were masked. The right choices thus lie on the diagonal.
        """
        states = self.encoder.vectors_at(ids, lengths, places)
        choices = self.encoder.embedding.tokens(answers)
        count = len(answers)
        # Rounding the shape up lets a CPU reuse the bf16 kernels that it has prepared.
        if ids.is_cpu and count > 64 and count % 64:
            states = nn.functional.pad(states, (0, 0, 0, -count % 64))
            choices = nn.functional.pad(choices, (0, 0, 0, -count % 64))
        return (self.transform(states) @ choices.T)[:count, :count]


@dataclass
class InBatchPrediction:
    """This objective trains a MaskedTokenModel, which chooses among its batch's masked tokens."""

    masking: MaskedTokens

    def __call__(
        self, model: nn.Module, batch: Batch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Mask some tokens of the batch, and return the mean loss and the accuracy on them."""
        ids, places, answers = (to_device(part, device) for part in self.masking.hide(batch))
        logits = model(ids, batch.lengths, places, answers).float()
        loss = nn.functional.cross_entropy(logits, torch.arange(len(answers), device=device))
        return loss, (answers[logits.max(dim=1).indices] == answers).float().mean()
