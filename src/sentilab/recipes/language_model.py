"""The one step from tokens to a trained language model."""

from typing import cast

from torch import nn

from sentilab.model.fast.heads import PackedLM
from sentilab.recipes.steps.budget import within_language_budget
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.warm_start import start_from_frequencies


def train(context: RunContext) -> nn.Module:
    rows, model = context.train.tokens, cast(PackedLM, context.new_model())
    if not (context.parent and context.config.init_weights):
        start_from_frequencies(model.encoder, rows, getattr(model, "norm", None))
    context.fit("train", within_language_budget(context.config.trainer, rows), model, context.train)
    return model
