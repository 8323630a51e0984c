"""This module trains a gate, a Transformer that reweighs the linear model's evidence.

With `model.student`, it also trains the student of stages/best/student.py.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from sentilab.config import Config, keys_like
from sentilab.data.tokens import Examples
from sentilab.ensemble.ensemble import Ensemble
from sentilab.ensemble.gate import GatedClassifier
from sentilab.recipes.gate.design import apply_gate_budget
from sentilab.recipes.gate.examples import GateExamples
from sentilab.recipes.gate.negation import NEGATING
from sentilab.recipes.gate.objective import AuxiliarySet, GateObjective
from sentilab.recipes.gate.sentences import Sentences
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages.best.pretraining import pretrain, pretraining_settings
from sentilab.recipes.stages.best.student import train_student
from sentilab.recipes.stages.ensembling import FULL_WEIGHTS, FittedMember, LinearScores, val_logits
from sentilab.recipes.stages.linear_member import LINEAR_SETTINGS, LinearMember, fit_linear
from sentilab.recipes.stages.training import (
    HEAD_SETTINGS,
    STACK_SETTINGS,
    ClassifierScores,
    new_model,
    train_model,
)
from sentilab.recipes.store import Store
from sentilab.training.scoring import Validation

# These are each member's weights for the shortest and the longest texts. The student gets two
# fifths of the weight on a sentence, which holds little evidence, and one fifth on 300 tokens. The
# weights are not fitted, since the gate's synthetic targets are computed from them.
WITH_STUDENT = {"gate": [1 - 1 / 2.4, 1.0], "student": [1 / 2.4, 0.0]}
# These are the loss weights of the short examples. A whole text has a weight of 1.
SENTENCE_WEIGHT, SYNTHETIC_WEIGHT = 0.2, 0.25


def gate_settings(config: Config) -> set[str]:
    """Return the config keys that training a gate reads."""
    read = LINEAR_SETTINGS | STACK_SETTINGS | pretraining_settings(config)
    read |= keys_like("steps.sentences", "steps.synthetic", "model.student", "steps.student.*")
    read -= {"steps.calibration_rows", "steps.matrix_scaling"}
    return read | HEAD_SETTINGS if config.model.student else read


def fit_gate(data: TokenizedData, config: Config, store: Store) -> list[FittedMember]:
    """Fit the linear model, and train a gate on its evidence.

    The first member returned is the gate, which contains the linear model. The student follows if
    the config asks for one.
    """
    training = apply_gate_budget(config.trainer, data.train.tokens)
    epochs = cast(float, training.epochs)
    # The gate reads this many texts in all its epochs.
    total_texts = math.ceil(epochs * len(data.train))
    linear = fit_linear(data, config, store, len(data.val) + total_texts, keep_fold_models=True)

    spec = data.spec(config, WITH_STUDENT if config.model.student else {"gate": FULL_WEIGHTS})
    ensemble = cast(Ensemble, new_model(spec, data, config))
    gate = ensemble.members["gate"]
    record = linear.record | pretrain(gate.encoder, data, config, store)
    if config.model.student:
        if config.steps.pretrain.token_budget:
            ensemble.members["student"].encoder.load_state_dict(gate.encoder.state_dict())
        record |= train_student(ensemble.members["student"], linear, data, config, store)
    _initialise_gate(linear, gate, data)

    order = np.random.default_rng(config.seed).permutation(len(data.train))
    rows = data.resample_rows(order[linear.folds[order] >= 0][:total_texts], config.seed)
    objective, examples_record = _objective(ensemble.cpu(), linear, rows, total_texts, data, config)
    texts = Examples(data.train.take(rows).tokens, np.arange(len(rows)))
    # For a fraction of an epoch, `rows` already holds only that fraction of the texts.
    whole_epochs = replace(training, epochs=max(1, epochs))
    validation = Validation(data.val, ClassifierScores(data.task))
    record |= train_model(
        "train", ensemble, objective, texts, whole_epochs, store, spec, validation
    )
    record |= examples_record | Record(resolved={"trainer.epochs": epochs})

    members = [
        FittedMember(name, model, val_logits(model, data), record, spec.members[name])
        for name, model in ensemble.members.items()
    ]
    # Validation is over, so the gate gets the final linear model, which may have seen those rows.
    gate.linear.load_state_dict(linear.model.state_dict())
    # The gate has already applied the scale to its linear model's logits.
    scores = replace(cast(LinearScores, linear.linear), scale=1.0)
    return [replace(members[0], linear=scores), *members[1:]]


def _initialise_gate(linear: LinearMember, gate: GatedClassifier, data: TokenizedData) -> None:
    """Give the gate a fitted linear model, that model's scale and bias, and the negating tokens."""
    scale, _ = linear.weights
    # This fold's model has not trained on the validation rows.
    gate.linear.load_state_dict(linear.fold_models[0].state_dict())
    gate.scale.fill_(scale)
    gate.gate.bias.data.copy_(scale * gate.linear.bias.diff())
    gate.negators.copy_(torch.from_numpy(Sentences(data.tokenizer).word_mask(NEGATING)))


def _objective(
    ensemble: Ensemble,
    linear: LinearMember,
    rows: np.ndarray,
    total_texts: int,
    data: TokenizedData,
    config: Config,
) -> tuple[GateObjective, Record]:
    """Return the gate's objective, and a record of whether synthetic rows could be made.

    `rows` holds the indices of the training rows to learn from. `total_texts` is the number of
    texts in all epochs, which sets how many sentences and synthetic rows are made.
    """
    examples, steps = GateExamples(ensemble, linear, data, config), config.steps
    sentences = examples.sentences(rows, round(steps.sentences * total_texts))
    synthetic = examples.synthetic(round(steps.synthetic * total_texts))
    auxiliary = [
        AuxiliarySet(sentences, steps.sentences, SENTENCE_WEIGHT),
        AuxiliarySet(synthetic, steps.synthetic, SYNTHETIC_WEIGHT),
    ]
    record = Record(resolved={"steps.synthetic": steps.synthetic if synthetic else None})
    return GateObjective(examples.texts(rows), data.class_weights(config), auxiliary), record
