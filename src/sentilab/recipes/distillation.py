"""A Transformer that learns from teachers, by distillation (Hinton et al. 2015).

Each step but the last is optional, and `reference` takes only that one.
"""

from typing import cast

import numpy as np
import torch
from torch import nn

from sentilab import metrics
from sentilab.config import TrainerConfig
from sentilab.data.batches import Examples
from sentilab.inference.scoring import compute_logits
from sentilab.model.fast.heads import PackedClassifier
from sentilab.recipes.steps.budget import affordable_rows, costs, within_tuning_budget
from sentilab.recipes.steps.context import RunContext, Tensors
from sentilab.recipes.steps.linear_probe import end_with_linear_probe, start_from_linear_probe
from sentilab.recipes.steps.linear_teacher import linear_classifier, prepare_linear_teacher
from sentilab.recipes.steps.pretraining import pretrain
from sentilab.recipes.steps.warm_start import start_from_polarity, start_from_word_vectors


def train(context: RunContext) -> nn.Module:
    config = context.config.trainer
    if context.parent and context.spec.config.looks_published:
        config = within_tuning_budget(config, context.train.tokens)
    model = train_transformer(context, config)
    model.encoder.embedding.fold_subwords()
    return model


def train_transformer(context: RunContext, last_step: TrainerConfig) -> PackedClassifier:
    steps = context.config.steps
    distilling = steps.soft_labels and context.unlabeled
    teacher: Tensors = {}
    if distilling or steps.word_vectors or steps.polarity:
        teacher = context.prepare("linear_teacher", lambda: prepare_linear_teacher(context))

    model = cast(PackedClassifier, context.new_model())
    embedding = model.encoder.embedding
    if steps.word_vectors:
        start_from_word_vectors(embedding, teacher["word_ids"], teacher["word_vectors"])
    if steps.pretrain.token_budget:
        pretrain(context, model.encoder)
    if steps.polarity:
        model.cpu()
        keys, counts = teacher["topic_keys"], teacher["topic_counts"]
        start_from_polarity(embedding, keys, counts, teacher["topic_leaning"])
    if steps.linear_probe:
        start_from_linear_probe(context, model)

    examples = context.train
    if distilling:
        neural = model if steps.neural_teacher.token_budget else None
        if neural:
            context.fit("neural_teacher", context.stage(steps.neural_teacher), model, examples)
        soft = context.prepare("soft_labels", lambda: _pseudo_labels(context, teacher, neural))
        examples = _with_pseudo_labels(context, soft["probabilities"].numpy())
    context.fit("train", last_step, model, examples)
    if steps.linear_probe:
        end_with_linear_probe(context, model)
    return model


def _pseudo_labels(context: RunContext, teacher: Tensors, neural: nn.Module | None) -> Tensors:
    """The teachers' joint verdict on each unlabeled text, calibrated on the validation rows."""
    val = context.val
    logits = [teacher["logits"][len(context.train) :].numpy()]
    if neural is not None:
        logits.append(compute_logits(neural, context.unlabeled, "soft labels"))
    temperature = float(len(logits))
    if val:
        models = [linear_classifier(teacher), *filter(None, [neural])]
        val_logits = sum(compute_logits(model, val.tokens) for model in models)
        temperature = metrics.fit_temperature(np.asarray(val_logits), val.targets)
    probabilities = metrics.softmax(np.sum(logits, axis=0) / temperature)
    return {"probabilities": torch.from_numpy(probabilities).float()}


def _with_pseudo_labels(context: RunContext, probabilities: np.ndarray) -> Examples:
    """Every labelled row, and as many unlabeled ones as the budget pays for."""
    train, config = context.train, context.config
    spare = config.trainer.token_budget - int(costs(train.tokens).sum())
    chosen = affordable_rows(spare, context.unlabeled, config.seed)
    certain = np.eye(len(context.spec.labels), dtype=np.float32)[train.targets]
    return Examples(
        train.tokens + [context.unlabeled[index] for index in chosen],
        np.concatenate([certain, probabilities[chosen]]),
    )
