"""Training a Transformer to reweigh the linear model's evidence, and a student beside it."""

import math
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from sentilab.config import Config, keys_like
from sentilab.data.tokens import Examples
from sentilab.ensemble.ensemble import Ensemble
from sentilab.ensemble.gate import GatedClassifier
from sentilab.model.heads import SequenceClassifier
from sentilab.recipes.gate.examples import GateExamples
from sentilab.recipes.gate.negation import NEGATING
from sentilab.recipes.gate.objective import AuxiliarySet, Gating
from sentilab.recipes.gate.sentences import Sentences
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.steps.budget import affordable_rows, within_gate_budget
from sentilab.recipes.steps.ensembling import WHOLE, FittedMember, LinearScores, val_logits
from sentilab.recipes.steps.linear_member import LINEAR_SETTINGS, LinearMember, fit_linear
from sentilab.recipes.steps.pretraining import pretrain, pretraining_settings
from sentilab.recipes.steps.training import (
    HEAD_SETTINGS,
    STACK_SETTINGS,
    ClassifierScores,
    new_model,
    stage_settings,
    train_model,
)
from sentilab.recipes.steps.transformer_member import train_member
from sentilab.recipes.store import Store, Tensors
from sentilab.training.scoring import Validation, compute_logits

# A student has two fifths of the verdict on a sentence, which holds little evidence, and one fifth
# on 300 tokens. These are not fitted, since the gate's synthetic targets allow for them.
WITH_STUDENT = {"gate": [1 - 1 / 2.4, 1.0], "student": [1 / 2.4, 0.0]}
SENTENCE_WEIGHT, SYNTHETIC_WEIGHT = 0.2, 0.25
STUDENT_BATCH, STUDENT_CROPS = 16, 0.5  # crops for each text


def gate_settings(config: Config) -> set[str]:
    read = LINEAR_SETTINGS | STACK_SETTINGS | pretraining_settings(config)
    read |= keys_like("steps.sentences", "steps.synthetic", "model.student", "steps.student.*")
    read.remove("steps.calibration_rows")
    return read | HEAD_SETTINGS if config.model.student else read


def fit_gate(data: TokenizedData, config: Config, store: Store) -> list[FittedMember]:
    """The gate, which holds the linear model, and then the student if there is one."""
    training = within_gate_budget(config.trainer, data.train.tokens)
    epochs = cast(float, training.epochs)
    wanted = math.ceil(epochs * len(data.train))  # texts in all its epochs
    linear = fit_linear(data, config, store, held_out=len(data.val) + wanted)

    spec = data.spec(config, WITH_STUDENT if config.model.student else {"gate": WHOLE})
    ensemble = cast(Ensemble, new_model(spec, data, config))
    gate = ensemble.members["gate"]
    record = linear.record | pretrain(gate.encoder, data, config, store)
    if config.model.student:
        if config.steps.pretrain.token_budget:
            ensemble.members["student"].encoder.load_state_dict(gate.encoder.state_dict())
        record |= _train_student(ensemble.members["student"], linear, data, config, store)
    _start_from(linear, gate, data)

    order = np.random.default_rng(config.seed).permutation(len(data.train))
    rows = data.resampled(order[linear.folds[order] >= 0][:wanted], config.seed)
    objective, about_examples = _objective(ensemble.cpu(), linear, rows, wanted, data, config)
    texts = Examples(data.train.take(rows).tokens, np.arange(len(rows)))
    whole_passes = replace(training, epochs=max(1, epochs))  # a share of an epoch is fewer texts
    validation = Validation(data.val, ClassifierScores(data.task))
    record |= train_model(
        "train", ensemble, objective, texts, whole_passes, store, spec, validation
    )
    record |= about_examples | Record(resolved={"trainer.epochs": epochs})

    members = [
        FittedMember(name, model, val_logits(model, data), record, spec.members[name])
        for name, model in ensemble.members.items()
    ]
    gate.linear.load_state_dict(linear.model.state_dict())  # the final fit, now validation is over
    scores = replace(cast(LinearScores, linear.linear), scale=1.0)  # the gate applies it
    return [replace(members[0], linear=scores), *members[1:]]


def _start_from(linear: LinearMember, gate: GatedClassifier, data: TokenizedData) -> None:
    scale, _ = linear.weights
    gate.linear.load_state_dict(linear.fold_models[0].state_dict())  # without validation rows
    gate.scale.fill_(scale)
    gate.gate.bias.data.copy_(scale * gate.linear.bias.diff())
    gate.negators.copy_(torch.from_numpy(Sentences(data.tokenizer).words(NEGATING)))


def _objective(
    ensemble: Ensemble,
    linear: LinearMember,
    rows: np.ndarray,
    texts_in_all: int,
    data: TokenizedData,
    config: Config,
) -> tuple[Gating, Record]:
    examples, steps = GateExamples(ensemble, linear, data, config), config.steps
    sentences = examples.sentences(rows, round(steps.sentences * texts_in_all))
    synthetic = examples.synthetic(round(steps.synthetic * texts_in_all))
    auxiliary = [
        AuxiliarySet(sentences, steps.sentences, SENTENCE_WEIGHT),
        AuxiliarySet(synthetic, steps.synthetic, SYNTHETIC_WEIGHT),
    ]
    record = Record(resolved={"steps.synthetic": steps.synthetic if synthetic else None})
    return Gating(examples.texts(rows), data.class_weights(config), auxiliary), record


def _train_student(
    student: SequenceClassifier,
    linear: LinearMember,
    data: TokenizedData,
    config: Config,
    store: Store,
) -> Record:
    """On labels, and by distillation on unlabeled texts. Synthetic rows would make it worse."""
    spare = config.steps.student.token_budget - sum(map(len, data.train.tokens))
    unlabeled = [data.unlabeled[row] for row in affordable_rows(spare, data.unlabeled, config.seed)]

    def pseudo_labels() -> Tensors:
        margins = torch.from_numpy(compute_logits(linear.fold_models[0], unlabeled))
        return {"probabilities": (linear.weights[0] * margins).softmax(dim=1)}

    targets = np.eye(2, dtype=np.float32)[data.train.targets]
    if unlabeled:
        soft = store.prepare("soft_labels", pseudo_labels)["probabilities"].numpy()
        targets = np.concatenate([targets, soft])
    training = replace(
        stage_settings(config.trainer, config.steps.student),
        batch_size=STUDENT_BATCH,
        snippets=STUDENT_CROPS,
        crop=None,
        adversarial=0.0,
        label_smoothing=0.0,
    )
    examples = Examples(data.train.tokens + unlabeled, targets)
    done = train_member("transformer", student, examples, training, data, config, store, "student")
    student.requires_grad_(False)
    return done.record
