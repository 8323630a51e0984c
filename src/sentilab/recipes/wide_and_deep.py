"""A linear model and a small Transformer, trained apart and mixed by validation rows.

With `model.gate`, the Transformer reweighs the linear model's evidence instead.
"""

from typing import cast

import torch
from torch import nn

from sentilab import metrics
from sentilab.config.unused import idle_with
from sentilab.data.tokens import token_counts
from sentilab.inference.scoring import compute_logits
from sentilab.linear.mixing import DEEP_PRIOR, WIDE_PRIOR, fit_weights
from sentilab.model.fast.heads import WideAndDeep
from sentilab.recipes.distillation import train_transformer
from sentilab.recipes.steps.budget import within_regularised_budget
from sentilab.recipes.steps.context import RunContext
from sentilab.recipes.steps.gate import train_gated
from sentilab.recipes.steps.wide import fit_wide
from sentilab.training.data_parallel import shared_logits


def train(context: RunContext) -> nn.Module:
    gate = bool(context.spec.config.gate)
    context.resolved |= dict.fromkeys(idle_with(gate, context.spec.config.student))
    if gate:
        return train_gated(context)
    wide, val = fit_wide(context), context.val
    config = within_regularised_budget(context.config.trainer, context.train.tokens)
    model = cast(WideAndDeep, train_transformer(context, config))

    if model.doubt is not None:
        counts = token_counts(context.train.tokens, context.spec.tokenizer.vocab_size)
        model.doubt.learn(torch.from_numpy(counts))

    weights, scores = torch.tensor([WIDE_PRIOR[0], DEEP_PRIOR[0]]), {}
    if val:
        deep = torch.from_numpy(shared_logits(model, val.tokens))
        weights = fit_weights(
            [wide.val_logits, deep], torch.from_numpy(val.targets), [WIDE_PRIOR, DEEP_PRIOR]
        )
        context.val_logits = (weights[0] * wide.val_logits + weights[1] * deep).numpy()
        if model.doubt is not None:
            context.val_logits *= compute_logits(model.doubt, val.tokens)
        scores["val_accuracy"] = metrics.accuracy(context.val_logits, val.targets)
        scores |= wide.scores(val)
    context.calibration = 1.0, scores

    model.encoder.embedding.fold_subwords()
    model.wide.load_state_dict(wide.model.state_dict())
    model.mixture.copy_(weights * torch.tensor([wide.scale, 1]))
    return model
