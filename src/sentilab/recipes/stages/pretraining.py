"""This module pretrains an encoder by masked-token prediction, before it sees any label."""

from dataclasses import replace

import numpy as np

from sentilab.config import Config, keys_like
from sentilab.config.schema import ENCODER
from sentilab.data.tokens import Examples
from sentilab.model.heads import MaskedTokenModel
from sentilab.model.transformer import Transformer
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages.token_prediction import InBatchPrediction
from sentilab.recipes.stages.training import stage_settings, train_model
from sentilab.recipes.store import Store
from sentilab.tasks.token_targets import MaskedTokens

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
