"""From a vector for each token to one for the text: [..., D] -> [B, D]."""

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.layouts import Layout, as_layout

MAX_POOLING_SCORE = 15.0  # keeps exp() finite without a maximum for each text
FAR_BELOW = -1e4  # what padding counts as in a maximum


def mean_of(x: Tensor, chosen: Tensor, layout: Layout) -> Tensor:
    """Each text's mean over its chosen tokens."""
    weights = chosen.unsqueeze(-1).float()
    return layout.sum_by_text(weights * x.float()) / layout.sum_by_text(weights).clamp(min=1)


class MeanPooling(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        layout = as_layout(layout)
        return mean_of(x, layout.real, layout)


class MeanMaxPooling(MeanPooling):
    """The mean says what a text is about, and the maximum catches a single telling word."""

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        layout = as_layout(layout)
        peak = layout.max_by_text(x.float() + FAR_BELOW * ~layout.real.unsqueeze(-1))
        has_tokens = peak > FAR_BELOW / 2
        return mean_of(x, layout.real, layout) + peak * has_tokens


class AttentionPooling(nn.Module):
    """sum(w x) / (1 + sum(w)), where each token's weight is w = exp(importance(x)).

    The 1 is the weight of "no evidence": a few bland words cannot make a sure verdict.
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
    """One token speaks for the text: BERT's opening [CLS], or the last, which a decoder needs."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.last = config.pooling == "last"

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        layout = as_layout(layout)
        position = layout.lengths - 1 if self.last else 0
        return mean_of(x, layout.real & (layout.positions == position), layout)


POOLINGS = {
    "mean": MeanPooling,
    "attention": AttentionPooling,
    "mean_max": MeanMaxPooling,
    "first": EndPooling,
    "last": EndPooling,
}
