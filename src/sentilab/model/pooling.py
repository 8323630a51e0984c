"""Pooling reduces the vectors of a text's tokens [..., D] to one vector for each text [B, D]."""

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.layouts import Layout, as_layout

# This cap keeps exp() finite, without subtracting each text's maximum score.
MAX_POOLING_SCORE = 15.0
FAR_BELOW = -1e4  # This is added to padding, so that padding never wins a maximum.


def masked_mean(x: Tensor, chosen: Tensor, layout: Layout) -> Tensor:
    """Return each text's mean [B, D] of x [..., D], over the tokens where `chosen` is True."""
    weights = chosen.unsqueeze(-1).float()
    return layout.sum_by_text(weights * x.float()) / layout.sum_by_text(weights).clamp(min=1)


class MeanPooling(nn.Module):
    """This layer takes the mean over a text's real tokens."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        layout = as_layout(layout)
        return masked_mean(x, layout.real, layout)


class MeanMaxPooling(MeanPooling):
    """This layer adds the mean and the element-wise maximum over a text's real tokens.

    The mean says what a text is about, and the maximum catches a single telling word.
    """

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        layout = as_layout(layout)
        peak = layout.max_by_text(x.float() + FAR_BELOW * ~layout.real.unsqueeze(-1))
        has_tokens = peak > FAR_BELOW / 2
        return masked_mean(x, layout.real, layout) + peak * has_tokens


class AttentionPooling(nn.Module):
    """This layer takes a weighted mean over a text's tokens, and learns the weights.

    The output is sum(w x) / (1 + sum(w)), where each token's weight is w = exp(importance(x)). The
    1 is the weight of "no evidence". It keeps a few bland words from giving a confident answer.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.importance = nn.Linear(config.d_model, 1)

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        layout = as_layout(layout)
        scores = self.importance(x).float().clamp(max=MAX_POOLING_SCORE)
        weights = layout.real.unsqueeze(-1).float() * scores.exp()
        return layout.sum_by_text(weights * x.float()) / (1 + layout.sum_by_text(weights))


class EndPooling(nn.Module):
    """This layer takes the vector of a text's first or last token.

    BERT uses the first token, which is [CLS]. A decoder needs the last token, since only that token
    has seen the whole text.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.last = config.pooling == "last"

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        layout = as_layout(layout)
        position = layout.lengths - 1 if self.last else 0
        return masked_mean(x, layout.real & (layout.positions == position), layout)


POOLINGS = {
    "mean": MeanPooling,
    "attention": AttentionPooling,
    "mean_max": MeanMaxPooling,
    "first": EndPooling,
    "last": EndPooling,
}
