"""The steps from tokens to a trained classifier. `reference` takes only the last one."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import nn

from sentilab import metrics
from sentilab.config import StageConfig, TrainerConfig
from sentilab.data.batches import Examples
from sentilab.inference.scoring import compute_logits
from sentilab.model.fast.heads import MaskedTokenModel, PackedClassifier
from sentilab.recipes.budget import affordable_rows, costs
from sentilab.recipes.context import Tensors, Workbench
from sentilab.recipes.linear_teacher import linear_classifier, prepare_linear_teacher
from sentilab.recipes.pretraining import MaskedTokens
from sentilab.recipes.warm_start import start_from_polarity, start_from_word_vectors
from sentilab.training.objectives import Classification


def train_classifier(bench: Workbench) -> nn.Module:
    config, steps = bench.config, bench.config.steps
    is_linear, distilling = config.model.kind == "nbsvm", steps.soft_labels and bench.unlabeled
    teacher: Tensors = {}
    if is_linear or distilling or steps.word_vectors or steps.polarity:
        teacher = bench.prepare("linear_teacher", lambda: prepare_linear_teacher(bench))
    if is_linear:
        fitted = metrics.softmax(teacher["logits"][: len(bench.train)].numpy())
        bench.history["linear"] = [{"train_loss": metrics.log_loss(fitted, bench.train.targets)}]
        return linear_classifier(teacher).to(bench.device)

    model = cast(PackedClassifier, bench.new_model())
    embedding = model.encoder.embedding
    if steps.word_vectors:
        start_from_word_vectors(embedding, teacher["word_ids"], teacher["word_vectors"])
    if steps.pretrain.token_budget:
        _pretrain(bench, model)
    if steps.polarity:
        model.cpu()
        keys, counts = teacher["topic_keys"], teacher["topic_counts"]
        start_from_polarity(embedding, keys, counts, teacher["topic_leaning"])

    examples = bench.train
    if distilling:
        taught_by_itself = bool(steps.neural_teacher.token_budget)
        if taught_by_itself:
            _classify(bench, "neural_teacher", _stage(bench, steps.neural_teacher), model, examples)
        helper = model if taught_by_itself else None
        soft = bench.prepare("soft_labels", lambda: _soft_labels(bench, teacher, helper))
        examples = _with_soft_labels(bench, soft["probabilities"].numpy())
    _classify(bench, "train", config.trainer, model, examples)
    return model


def _stage(bench: Workbench, stage: StageConfig) -> TrainerConfig:
    return replace(bench.config.trainer, epochs=None, keep="last", patience=None, **vars(stage))


def _classify(
    bench: Workbench, step: str, config: TrainerConfig, model: nn.Module, examples: Examples
) -> None:
    weights = torch.tensor(bench.class_weights, dtype=torch.float32, device=bench.device)
    objective = Classification(
        config, bench.spec.tokenizer, weights if config.class_weights else None
    )
    bench.fit(step, config, model, objective, examples)


def _pretrain(bench: Workbench, model: PackedClassifier) -> None:
    rows = bench.train.tokens + bench.unlabeled
    embedding = model.encoder.embedding
    ngrams, embedding.ngrams = embedding.ngrams, None  # they are kept for what labels teach
    bench.fit(
        "pretrain",
        _stage(bench, bench.config.steps.pretrain),
        MaskedTokenModel(model.encoder),
        MaskedTokens.for_text(bench.spec.tokenizer, rows),
        Examples(rows, np.zeros(len(rows))),
    )
    embedding.ngrams = ngrams


def _soft_labels(bench: Workbench, teacher: Tensors, neural: nn.Module | None) -> Tensors:
    """The teachers' joint verdict on each unlabeled text, calibrated on the validation rows."""
    val = bench.val
    logits = [teacher["logits"][len(bench.train) :].numpy()]
    if neural is not None:
        logits.append(compute_logits(neural, bench.unlabeled, "soft labels"))
    temperature = float(len(logits))
    if val:
        models = [linear_classifier(teacher), *filter(None, [neural])]
        val_logits = sum(compute_logits(model, val.tokens) for model in models)
        temperature = metrics.fit_temperature(np.asarray(val_logits), val.targets)
    probabilities = metrics.softmax(np.sum(logits, axis=0) / temperature)
    return {"probabilities": torch.from_numpy(probabilities).float()}


def _with_soft_labels(bench: Workbench, probabilities: np.ndarray) -> Examples:
    """Every labelled row, and as many unlabeled ones as the budget pays for."""
    train, config = bench.train, bench.config
    spare = config.trainer.token_budget - int(costs(train.tokens).sum())
    chosen = affordable_rows(spare, bench.unlabeled, config.seed)
    certain = np.eye(len(bench.spec.labels), dtype=np.float32)[train.targets]
    return Examples(
        train.tokens + [bench.unlabeled[index] for index in chosen],
        np.concatenate([certain, probabilities[chosen]]),
    )
