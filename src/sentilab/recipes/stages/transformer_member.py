"""This module trains a Transformer on the labels, as a member of an ensemble."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch

from sentilab.config import Config, TrainerConfig
from sentilab.data.tokens import Examples
from sentilab.ensemble.ensemble import Ensemble
from sentilab.ensemble.member import AnyMember
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages import linear_probe
from sentilab.recipes.stages.ensembling import FULL_WEIGHTS, FittedMember, val_logits
from sentilab.recipes.stages.pretraining import pretrain, pretraining_settings
from sentilab.recipes.stages.supervised import SupervisedObjective
from sentilab.recipes.stages.training import (
    HEAD_SETTINGS,
    LABEL_SETTINGS,
    STACK_SETTINGS,
    ClassifierScores,
    new_model,
    train_model,
)
from sentilab.recipes.store import Store
from sentilab.training.scoring import Validation
from sentilab.utils.devices import choose_device


def transformer_settings(config: Config) -> set[str]:
    """Return the config keys that training a Transformer classifier reads."""
    on_labels = STACK_SETTINGS | HEAD_SETTINGS | LABEL_SETTINGS
    return on_labels | pretraining_settings(config) | {"steps.linear_probe", "model.context"}


def fit_transformer(
    data: TokenizedData, config: Config, training: TrainerConfig, store: Store
) -> FittedMember:
    """Train a Transformer on the labels, after any pretraining or linear probe in the config."""
    data = data.cut_to(config.model.context)
    model = new_member("transformer", data, config)
    biases = data.task.initial_biases(data.train.targets)
    if biases is not None and not data.inherits_head:
        model.head.bias.data.copy_(torch.from_numpy(biases))
    record = pretrain(model.encoder, data, config, store)

    probing = config.steps.linear_probe and not data.inherits_head and data.class_sizes().all()
    if probing:
        linear_probe.start_head(model, data, config, store)
    elif config.steps.linear_probe:
        record |= Record(resolved={"steps.linear_probe": None})

    examples = data.train.take(data.resample_rows(np.arange(len(data.train)), config.seed))
    member = train_member("transformer", model, examples, training, data, config, store)
    if probing and linear_probe.has_few_rows(data):
        linear_probe.refit_head(model, data, config, store)
        member = replace(member, val_logits=val_logits(model, data))
    return replace(member, record=record | member.record)


def new_member(name: str, data: TokenizedData, config: Config) -> Any:
    """Return a new ensemble member. `name` is a key of MEMBERS in ensemble/ensemble.py."""
    return cast(Ensemble, new_model(data.spec(config, {name: FULL_WEIGHTS}), data, config)).members[
        name
    ]


def train_member(
    name: str,
    model: AnyMember,
    examples: Examples,
    training: TrainerConfig,
    data: TokenizedData,
    config: Config,
    store: Store,
    stage: str = "train",
) -> FittedMember:
    """Train an ensemble member by gradient descent on the task's loss.

    `name` is the member's key in MEMBERS. `stage` names the checkpoint file, so each member that a
    recipe trains this way needs a different `stage`.
    """
    weights = None
    if training.class_weights:
        device = choose_device(training.device)
        weights = torch.tensor(data.class_weights(config), dtype=torch.float32, device=device)
    task = data.task
    objective, scores = (
        SupervisedObjective(task, data.tokenizer, training, weights),
        ClassifierScores(task),
    )
    spec, validation = data.spec(config, {name: FULL_WEIGHTS}), Validation(data.val, scores)
    record = train_model(stage, model, objective, examples, training, store, spec, validation)
    latest = scores.cached_logits(data.val) if training.keep == "last" else None
    return FittedMember(name, model, val_logits(model, data) if latest is None else latest, record)
