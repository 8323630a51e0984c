"""A head that starts as a regression on the frozen model's vectors (LP-FT, Kumar et al. 2022).

A random head's first gradients would distort what pretraining has learned.
"""

import numpy as np
import torch
from torch import nn

from sentilab.inference.scoring import compute_logits
from sentilab.model.fast.heads import PackedClassifier
from sentilab.recipes.steps.context import RunContext, Tensors
from sentilab.utils.devices import uses_bf16

MIN_ROWS, ROWS_A_CLASS, MAX_ROWS = 1000, 100, 10_000  # of a sample: it is only a start
COST = 10.0
UNSURE = 0.25  # a head fits a few rows outright, and would then send the model no gradient


def start_from_linear_probe(context: RunContext, model: PackedClassifier) -> None:
    parent, labels = context.parent, context.spec.labels
    inherits = parent and context.config.init_weights and parent.known_classes(labels)
    if inherits or len(np.unique(context.train.targets)) < len(labels):
        context.resolved["steps.linear_probe"] = None
        return
    bf16 = uses_bf16(context.config.trainer.precision, context.device)
    head = context.prepare("linear_probe", lambda: _regression(context, model, bf16))
    scale = UNSURE if len(context.train) <= MIN_ROWS else 1
    model.head.load_state_dict({name: scale * tensor for name, tensor in head.items()})


def end_with_linear_probe(context: RunContext, model: PackedClassifier) -> None:
    """In a short run the vectors move, and the head has no time to follow."""
    if "steps.linear_probe" not in context.resolved and len(context.train) <= MIN_ROWS:
        head = context.prepare("final_probe", lambda: _regression(context, model))
        model.head.load_state_dict(head)


def _regression(context: RunContext, model: PackedClassifier, bf16: bool = False) -> Tensors:
    from sentilab.linear.regression import Labels, fit_regression  # and scikit-learn

    train, head = context.train, model.head
    classes, one_of_each = np.unique(train.targets, return_index=True)
    count = min(MAX_ROWS, max(MIN_ROWS, ROWS_A_CLASS * len(classes)))
    sample = np.random.default_rng(context.config.seed).permutation(len(train))[:count]
    rows = np.union1d(sample, one_of_each)
    model.add_module("head", nn.Identity())  # so that its "logits" are the pooled vectors
    tokens = [train.tokens[row] for row in rows]
    vectors = compute_logits(model.to(context.device), tokens, "probe", bf16)
    model.head = head
    labels = Labels(train.targets[rows], context.class_weights)
    weight, bias = fit_regression(torch.from_numpy(vectors), labels, COST)
    return {"weight": weight.T, "bias": bias}
