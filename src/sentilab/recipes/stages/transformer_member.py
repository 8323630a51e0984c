"""This module trains a Transformer on the labels, as a member of an ensemble."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch

from sentilab.config import Config, TrainerConfig, keys_like
from sentilab.data.tokens import token_counts
from sentilab.ensemble.subwords import share_subwords
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages import linear_probe
from sentilab.recipes.stages.best.pretraining import pretrain, pretraining_settings
from sentilab.recipes.stages.ensembling import FittedMember, val_logits
from sentilab.recipes.stages.members import new_member, train_member
from sentilab.recipes.stages.training import (
    HEAD_SETTINGS,
    LABEL_SETTINGS,
    STACK_SETTINGS,
)
from sentilab.recipes.store import Store


def transformer_settings(config: Config) -> set[str]:
    """Return the config keys that training a Transformer classifier reads."""
    on_labels = STACK_SETTINGS | HEAD_SETTINGS | LABEL_SETTINGS
    return (
        on_labels
        | pretraining_settings(config)
        | keys_like("steps.linear_probe", "steps.subwords", "model.context")
    )


def fit_transformer(
    data: TokenizedData, config: Config, training: TrainerConfig, store: Store
) -> FittedMember:
    """Train a Transformer on the labels, after any pretraining or linear probe in the config."""
    data = data.cut_to(config.model.context)
    model = new_member("transformer", data, config)
    biases = data.task.initial_biases(data.train.targets)
    if biases is not None and not data.has_trained_head:
        model.head.bias.data.copy_(torch.from_numpy(biases))
    record = pretrain(model.encoder, data, config, store)

    probing = config.steps.linear_probe and not data.has_trained_head and data.class_sizes().all()
    if probing:
        linear_probe.start_head(model, data, config, store)
    elif config.steps.linear_probe:
        record |= Record(resolved={"steps.linear_probe": None})

    examples = data.training_examples(data.resample_rows(np.arange(len(data.train)), config.seed))
    with ExitStack() as extras:
        if config.steps.subwords:
            is_seen = token_counts(data.train.tokens, data.tokenizer.vocab_size) > 0
            extras.enter_context(share_subwords(model, data.tokenizer.spellings(), is_seen))
        member = train_member("transformer", model, examples, training, data, config, store)
    if probing and linear_probe.has_few_rows(data):
        linear_probe.refit_head(model, data, config, store)
        member = replace(member, val_logits=val_logits(model, data))
    return replace(member, record=record | member.record)
