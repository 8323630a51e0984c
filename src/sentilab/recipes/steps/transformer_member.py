"""A Transformer that learns from the labels, as a member of an ensemble."""

from typing import cast

import numpy as np
import torch

from sentilab.config import Config, TrainerConfig
from sentilab.data.tokens import Examples
from sentilab.model.ensemble import Ensemble
from sentilab.model.heads import SequenceClassifier
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.steps import linear_probe
from sentilab.recipes.steps.ensembling import FittedMember, val_logits
from sentilab.recipes.steps.pretraining import pretrain, pretraining_settings
from sentilab.recipes.steps.training import (
    HEAD_SETTINGS,
    LABEL_SETTINGS,
    STACK_SETTINGS,
    Validation,
    new_model,
    train_step,
)
from sentilab.recipes.store import Store
from sentilab.tasks import labelled_task
from sentilab.training.supervised import Supervised
from sentilab.utils.devices import choose_device

ALONE = {"transformer": [1.0, 1.0]}


def transformer_settings(config: Config) -> set[str]:
    on_labels = STACK_SETTINGS | HEAD_SETTINGS | LABEL_SETTINGS
    return on_labels | pretraining_settings(config) | {"steps.linear_probe"}


def fit_transformer(
    data: TokenizedData, config: Config, training: TrainerConfig, store: Store
) -> FittedMember:
    """Each step but the one on the labels is optional, and the tutorial takes only that one."""
    model = cast(Ensemble, new_model(data.spec(config, ALONE), data, config)).members["transformer"]
    record = pretrain(model.encoder, data, config, store)

    probing = config.steps.linear_probe and linear_probe.suits(data)
    if probing:
        linear_probe.start_head(model, data, config, store)
    elif config.steps.linear_probe:
        record |= Record(resolved={"steps.linear_probe": None})

    examples = data.train.take(data.resampled(np.arange(len(data.train)), config.seed))
    record |= train_on_labels("train", model, examples, training, data, config, store)
    if probing:
        linear_probe.refit_head(model, data, config, store)
    return FittedMember("transformer", model, val_logits(model, data), record)


def train_on_labels(
    step: str,
    model: SequenceClassifier,
    examples: Examples,
    training: TrainerConfig,
    data: TokenizedData,
    config: Config,
    store: Store,
) -> Record:
    weights = None
    if training.class_weights:
        device = choose_device(training.device)
        weights = torch.tensor(data.class_weights(config), dtype=torch.float32, device=device)
    objective = Supervised(labelled_task(config.task), data.tokenizer, training, weights)
    spec, validation = data.spec(config, ALONE), Validation.of_classifier(data, config)
    return train_step(step, model, objective, examples, training, store, spec, validation)
