"""This module builds a member of an ensemble, and trains it by gradient descent."""

from typing import Any, cast

import torch

from sentilab.config import Config, TrainerConfig
from sentilab.data.tokens import Examples
from sentilab.ensemble.ensemble import Ensemble
from sentilab.ensemble.member import AnyMember
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.stages.ensembling import FULL_WEIGHTS, FittedMember, val_logits
from sentilab.recipes.stages.supervised import SupervisedObjective
from sentilab.recipes.stages.training import (
    ClassifierScores,
    new_model,
    train_model,
)
from sentilab.recipes.store import Store
from sentilab.training.scoring import Validation
from sentilab.utils.devices import choose_device


def new_member(name: str, data: TokenizedData, config: Config) -> Any:
    """Return a new ensemble member. `name` is a key of MEMBERS in ensemble/ensemble.py."""
    ensemble = cast(Ensemble, new_model(data.spec(config, {name: FULL_WEIGHTS}), data, config))
    return ensemble.members[name]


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
    objective = SupervisedObjective(data.task, data.tokenizer, training, weights)
    scores = ClassifierScores(data.task)
    spec, validation = data.spec(config, {name: FULL_WEIGHTS}), Validation(data.val, scores)
    record = train_model(stage, model, objective, examples, training, store, spec, validation)
    latest = scores.cached_logits(data.val) if training.keep == "last" else None
    return FittedMember(name, model, val_logits(model, data) if latest is None else latest, record)
