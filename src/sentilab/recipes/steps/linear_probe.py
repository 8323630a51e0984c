"""A head that starts as a regression on the frozen model's vectors (LP-FT, Kumar et al. 2022).

A random head's first gradients would distort what pretraining has learned.
"""

import numpy as np
import torch
from torch import nn

from sentilab.inference.scoring import compute_logits
from sentilab.model.fast.heads import PackedClassifier
from sentilab.recipes.steps.budget import affordable_rows
from sentilab.recipes.steps.context import RunContext, Tensors

TOKEN_BUDGET, COST = 640_000, 30.0


def start_from_linear_probe(context: RunContext, model: PackedClassifier) -> None:
    train, parent, head = context.train, context.parent, model.head
    classes, one_of_each = np.unique(train.targets, return_index=True)
    inherits = parent and context.config.init_weights and parent.known_classes(context.spec.labels)
    if inherits or len(classes) < len(context.spec.labels):
        context.resolved["steps.linear_probe"] = None
        return

    def fit() -> Tensors:
        from sentilab.linear.regression import Labels, fit_regression  # and scikit-learn

        rows = np.union1d(
            affordable_rows(TOKEN_BUDGET, train.tokens, context.config.seed), one_of_each
        )
        model.add_module("head", nn.Identity())  # so that its "logits" are the pooled vectors
        vectors = compute_logits(
            model.to(context.device), [train.tokens[row] for row in rows], "probe"
        )
        model.head = head
        labels = Labels(train.targets[rows], context.class_weights)
        weight, bias = fit_regression(torch.from_numpy(vectors), labels, COST)
        return {"weight": weight.T, "bias": bias}

    head.load_state_dict(context.prepare("linear_probe", fit))
