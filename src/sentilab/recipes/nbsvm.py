"""The linear teacher alone."""

from torch import nn

from sentilab import metrics
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.linear_teacher import linear_classifier, prepare_linear_teacher


def train(context: RunContext) -> nn.Module:
    teacher = context.prepare("linear_teacher", lambda: prepare_linear_teacher(context))
    fitted = metrics.softmax(teacher["logits"][: len(context.train)].numpy())
    context.record("linear", train_loss=metrics.log_loss(fitted, context.train.targets))
    return linear_classifier(teacher).to(context.device)
