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
from sentilab.model.fast.heads import GatedClassifier, PackedClassifier
from sentilab.recipes.steps.budget import affordable_rows, within_gate_budget
from sentilab.recipes.steps.context import RunContext, Tensors
from sentilab.recipes.steps.lessons import Lessons
from sentilab.recipes.steps.pretraining import pretrain
from sentilab.recipes.steps.wide import Wide, fit_wide
from sentilab.training.gating import Extra, Gating, Lesson

SENTENCE_WEIGHT, SYNTHETIC_WEIGHT = 0.2, 0.125
STUDENT_CROPS, STUDENT_BATCH = 0.5, 32


def train_gated(context: RunContext) -> GatedClassifier:
    train, val, steps = context.train, context.val, context.config.steps
    config = within_gate_budget(context.config.trainer, train.tokens)
    assert config.epochs is not None
    seen = math.ceil(config.epochs * len(train))
    wide = fit_wide(context, held_out=len(val) + seen)
    order = np.random.default_rng(context.config.seed).permutation(len(train))
    held_out = order[wide.folds[order] >= 0][:seen]

    model = cast(GatedClassifier, context.new_model())
    model.wide.load_state_dict(wide.without[0].state_dict())  # it has not seen the validation rows
    model.scale.fill_(wide.scale)
    model.gate.bias.data.copy_(wide.scale * model.wide.bias.diff())
    model.negators.copy_(torch.from_numpy(Sentences(context.spec.tokenizer).words(NEGATING)))

    lessons = Lessons(context, wide, model)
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
    if steps.pretrain.token_budget:
        pretrain(context, model.encoder)
    if model.student is not None:
        if steps.pretrain.token_budget:
            model.student.encoder.load_state_dict(model.encoder.state_dict())
        _train_student(context, model.student, wide, synthetic)
    texts = Examples([train.tokens[index] for index in held_out], np.arange(len(held_out)))
    context.fit("train", replace(config, epochs=max(1, config.epochs)), model, texts, objective)

    context.calibration = 1.0, {}
    if val:
        temperature, scores = context.task.calibrate(context, model)
        context.calibration = temperature, scores | wide.scores(val)
    model.wide.load_state_dict(wide.model.state_dict())
    return model.to(context.device)


def _train_student(
    context: RunContext, student: PackedClassifier, wide: Wide, synthetic: list[Lesson]
) -> None:
    """On labels, on the linear model's pseudo-labels, and on as many synthetic rows as texts."""
    stage, train = context.config.steps.student, context.train
    everything = train.tokens + context.unlabeled
    chosen = affordable_rows(stage.token_budget, everything, context.config.seed)
    rows, labelled = [everything[index] for index in chosen], chosen[chosen < len(train)]

    def predicted() -> Tensors:
        return {"margins": torch.from_numpy(compute_logits(wide.without[0], rows))}

    chances = (wide.scale * context.prepare("soft_labels", predicted)["margins"]).softmax(dim=1)
    targets = np.append(train.targets[labelled], chances[len(labelled) :, 1])
    extra = synthetic[: len(rows)]
    targets = np.append(targets, [lesson.target for lesson in extra]).astype(np.float32)
    examples = Examples(rows + [one.ids for one in extra], np.stack([1 - targets, targets], axis=1))
    config = replace(context.stage(stage), batch_size=STUDENT_BATCH, snippets=STUDENT_CROPS)
    config = replace(config, adversarial=0.0, crop=None, label_smoothing=0.0)
    context.fit("student", config, student, examples)
    student.requires_grad_(False)
