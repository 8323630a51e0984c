"""The Transformer that reads beside a gate, and learns from the linear model by distillation."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from sentilab.data.batches import Examples
from sentilab.inference.scoring import compute_logits
from sentilab.recipes.steps.budget import affordable_rows
from sentilab.recipes.steps.context import RunContext, Tensors
from sentilab.recipes.steps.wide import Wide

BATCH, CROPS_A_TEXT = 16, 0.5


def train_student(context: RunContext, student: nn.Module, wide: Wide) -> None:
    """On labels and pseudo-labels. Synthetic rows would make it worse on real sentences."""
    stage, train = context.config.steps.student, context.train
    spare = stage.token_budget - sum(map(len, train.tokens))
    chosen = affordable_rows(spare, context.unlabeled, context.config.seed)
    unlabeled = [context.unlabeled[index] for index in chosen]

    def pseudo_labels() -> Tensors:
        margins = torch.from_numpy(compute_logits(wide.without[0], unlabeled))
        return {"probabilities": (wide.scale * margins).softmax(dim=1)}

    targets = np.eye(2, dtype=np.float32)[train.targets]
    if unlabeled:
        soft = context.prepare("soft_labels", pseudo_labels)["probabilities"].numpy()
        targets = np.concatenate([targets, soft])
    config = replace(context.stage(stage), batch_size=BATCH, snippets=CROPS_A_TEXT, crop=None)
    config = replace(config, adversarial=0.0, label_smoothing=0.0)
    context.fit("student", config, student, Examples(train.tokens + unlabeled, targets))
    student.requires_grad_(False)
