"""The linear part alone."""

from torch import nn

from sentilab import metrics
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.wide import fit_wide


def train(context: RunContext) -> nn.Module:
    wide, scores = fit_wide(context), {}
    if context.val:
        accuracy = metrics.accuracy(wide.val_logits.numpy(), context.val.targets)
        context.val_logits = wide.val_logits.numpy() / wide.scale
        scores = {"val_accuracy": accuracy, "linear_val_accuracy": accuracy}
    context.calibration = 1 / wide.scale, scores
    return wide.model.to(context.device)
