"""Training a Transformer to reweigh the linear model's evidence."""

import math
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from sentilab.data.batches import Examples
from sentilab.data.negation import NEGATING
from sentilab.data.sentences import Sentences
from sentilab.model.fast.heads import GatedClassifier
from sentilab.recipes.steps.budget import within_gate_budget
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.lessons import Lessons
from sentilab.recipes.steps.pretraining import pretrain
from sentilab.recipes.steps.student import train_student
from sentilab.recipes.steps.wide import Wide, fit_wide
from sentilab.training.gating import Extra, Gating

SENTENCE_WEIGHT, SYNTHETIC_WEIGHT = 0.2, 0.25


def train_gated(context: RunContext) -> GatedClassifier:
    train, val, steps = context.train, context.val, context.config.steps
    config = within_gate_budget(context.config.trainer, train.tokens)
    assert config.epochs is not None
    seen = math.ceil(config.epochs * len(train))
    wide = fit_wide(context, held_out=len(val) + seen)
    order = np.random.default_rng(context.config.seed).permutation(len(train))
    held_out = order[wide.folds[order] >= 0][:seen]

    model = _starting_model(context, wide)
    lessons = Lessons(context, wide, model.cpu())
    sentences = lessons.sentences(held_out, round(steps.sentences * seen))
    synthetic = lessons.synthetic(round(steps.synthetic * seen))
    context.resolved["steps.synthetic"] = steps.synthetic if synthetic else None
    extras = [
        Extra(sentences, steps.sentences, SENTENCE_WEIGHT),
        Extra(synthetic, steps.synthetic, SYNTHETIC_WEIGHT),
    ]
    objective = Gating(lessons.texts(held_out), context.class_weights, extras)
    texts = Examples([train.tokens[index] for index in held_out], np.arange(len(held_out)))
    context.fit("train", replace(config, epochs=max(1, config.epochs)), model, texts, objective)

    context.calibration = 1.0, {}
    if val:
        temperature, scores = context.task.calibrate(context, model)
        context.calibration = temperature, scores | wide.scores(val)
    model.wide.load_state_dict(wide.model.state_dict())
    return model.to(context.device)


def _starting_model(context: RunContext, wide: Wide) -> GatedClassifier:
    model = cast(GatedClassifier, context.new_model())
    if context.config.steps.pretrain.token_budget:
        pretrain(context, model.encoder)
        if model.student is not None:
            model.student.encoder.load_state_dict(model.encoder.state_dict())
    if model.student is not None:
        train_student(context, model.student, wide)
    model.wide.load_state_dict(wide.without[0].state_dict())  # it has not seen the validation rows
    model.scale.fill_(wide.scale)
    model.gate.bias.data.copy_(wide.scale * model.wide.bias.diff())
    model.negators.copy_(torch.from_numpy(Sentences(context.spec.tokenizer).words(NEGATING)))
    return model
