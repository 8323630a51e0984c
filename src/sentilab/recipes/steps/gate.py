"""Training a Transformer to reweigh the linear model's evidence."""

import math
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from sentilab.data.batches import Examples
from sentilab.data.negation import NEGATING
from sentilab.data.sentences import Sentences
from sentilab.inference.scoring import compute_logits
from sentilab.model.fast.heads import GatedClassifier
from sentilab.model.wide import NgramClassifier
from sentilab.recipes.steps.budget import within_gate_budget, within_language_budget
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.lessons import Lessons
from sentilab.recipes.steps.pretraining import pretrain
from sentilab.recipes.steps.wide import Wide, fit_wide
from sentilab.training.gating import Extra, Gating

SENTENCE_WEIGHT, SYNTHETIC_WEIGHT = 0.2, 0.125
STUDENT_CROPS, STUDENT_BATCH = 1.0, 16


def train_gated(context: RunContext) -> GatedClassifier:
    train, val, steps = context.train, context.val, context.config.steps
    config = within_gate_budget(context.config.trainer, train.tokens)
    assert config.epochs is not None
    seen = math.ceil(config.epochs * len(train))
    wide = fit_wide(context, held_out=len(val) + seen)
    order = np.random.default_rng(context.config.seed).permutation(len(train))
    held_out = order[wide.folds[order] >= 0][:seen]

    model = cast(GatedClassifier, context.new_model())
    if steps.pretrain.token_budget:
        pretrain(context, model.encoder)
    taught = bool(steps.student.token_budget and context.unlabeled)
    if taught:
        _learn_pseudo_labels(context, model, wide)
    model.wide.load_state_dict(wide.without[0].state_dict())  # it has not seen the validation rows
    model.scale.fill_(wide.scale)
    model.gate.bias.data.copy_(wide.scale * model.wide.bias.diff())
    model.negators.copy_(torch.from_numpy(Sentences(context.spec.tokenizer).words(NEGATING)))

    lessons = Lessons(context, wide, model.cpu(), taught)
    sentences = lessons.sentences(held_out, round(steps.sentences * seen))
    synthetic = lessons.synthetic(round(steps.synthetic * seen))
    context.resolved["steps.synthetic"] = steps.synthetic if synthetic else None
    objective = Gating(
        lessons.texts(held_out),
        context.class_weights,
        [
            Extra(sentences, steps.sentences, SENTENCE_WEIGHT),
            Extra(synthetic, steps.synthetic, SYNTHETIC_WEIGHT),
        ],
    )
    texts = Examples([train.tokens[index] for index in held_out], np.arange(len(held_out)))
    context.fit("train", replace(config, epochs=max(1, config.epochs)), model, texts, objective)

    context.calibration = 1.0, {}
    if val:
        temperature, scores = context.task.calibrate(context, model)
        context.calibration = temperature, scores | wide.scores(val)
    model.wide.load_state_dict(wide.model.state_dict())
    return model.to(context.device)


def _learn_pseudo_labels(context: RunContext, model: GatedClassifier, wide: Wide) -> None:
    """Without its evidence, the Transformer must find its own way to the linear model's verdicts.

    It sees no labelled row here, so that it meets those later as it will meet new ones.
    """
    teacher, rows = wide.without[0], context.unlabeled
    margins = context.prepare(
        "pseudo_labels", lambda: {"margins": torch.from_numpy(compute_logits(teacher, rows))}
    )["margins"]
    model.wide.load_state_dict(NgramClassifier(2, 0).state_dict())
    examples = Examples(rows, (wide.scale * margins).softmax(dim=1).numpy())
    config = replace(context.stage(context.config.steps.student), adversarial=0.0)
    config = replace(config, crop=None, snippets=STUDENT_CROPS, batch_size=STUDENT_BATCH)
    context.fit("student", within_language_budget(config, rows), model, examples)
