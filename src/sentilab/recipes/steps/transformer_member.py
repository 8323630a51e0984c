"""A Transformer that learns from the labels, as a member of an ensemble."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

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
    ClassifierScores,
    Validation,
    new_model,
    train_step,
)
from sentilab.recipes.store import Store
from sentilab.training.supervised import Supervised
from sentilab.utils.devices import choose_device

ALONE = {"transformer": [1.0, 1.0]}


def transformer_settings(config: Config) -> set[str]:
    on_labels = STACK_SETTINGS | HEAD_SETTINGS | LABEL_SETTINGS
    return on_labels | pretraining_settings(config) | {"steps.linear_probe", "model.context"}


def fit_transformer(
    data: TokenizedData, config: Config, training: TrainerConfig, store: Store
) -> FittedMember:
    """Each step but the one on the labels is optional, and the tutorial takes only that one."""
    data = data.cut_to(config.model.context)
    model = cast(Ensemble, new_model(data.spec(config, ALONE), data, config)).members["transformer"]
    inherits_head = data.parent and data.parent.known_classes(data.labels)
    if not inherits_head and (biases := data.task.first_biases(data.train.targets)) is not None:
        model.head.bias.data.copy_(torch.from_numpy(biases))
    record = pretrain(model.encoder, data, config, store)

    probing = config.steps.linear_probe and linear_probe.suits(data)
    if probing:
        linear_probe.start_head(model, data, config, store)
    elif config.steps.linear_probe:
        record |= Record(resolved={"steps.linear_probe": None})

    examples = data.train.take(data.resampled(np.arange(len(data.train)), config.seed))
    trained, logits = train_on_labels("train", model, examples, training, data, config, store)
    if probing and linear_probe.is_short(data):
        linear_probe.refit_head(model, data, config, store)
        logits = val_logits(model, data)
    return FittedMember("transformer", model, logits, record | trained)


def train_on_labels(
    step: str,
    model: SequenceClassifier,
    examples: Examples,
    training: TrainerConfig,
    data: TokenizedData,
    config: Config,
    store: Store,
) -> tuple[Record, Tensor]:
    """-> its record, and the trained model's logits on the validation rows"""
    weights = None
    if training.class_weights:
        device = choose_device(training.device)
        weights = torch.tensor(data.class_weights(config), dtype=torch.float32, device=device)
    task = data.task
    objective, scores = Supervised(task, data.tokenizer, training, weights), ClassifierScores(task)
    spec, validation = data.spec(config, ALONE), Validation(data.val, scores)
    record = train_step(step, model, objective, examples, training, store, spec, validation)
    latest = scores.latest_on(data.val) if training.keep == "last" else None
    return record, val_logits(model, data) if latest is None else latest
