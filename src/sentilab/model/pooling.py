"""From a vector for each token to one for the text: [B, L, D] -> [B, D]."""

from collections.abc import Callable

from torch import Tensor, nn

from sentilab.config import ModelConfig

MAX_POOLING_SCORE = 15.0  # keeps exp() finite without a maximum for each text
SumByText = Callable[[Tensor], Tensor]


def sum_tokens(x: Tensor) -> Tensor:
    return x.sum(dim=1)


class MeanPooling(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(self, x: Tensor, mask: Tensor, total: SumByText = sum_tokens) -> Tensor:
        weights = mask.unsqueeze(-1).float()
        return total(weights * x.float()) / total(weights).clamp(min=1)


class AttentionPooling(nn.Module):
    """sum(w x) / (1 + sum(w)), where each token's weight is w = exp(importance(x)).

    The 1 is the weight of "no evidence": a few bland words cannot make a sure verdict.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.importance = nn.Linear(config.d_model, 1)

    def forward(self, x: Tensor, mask: Tensor, total: SumByText = sum_tokens) -> Tensor:
        scores = self.importance(x).float().clamp(max=MAX_POOLING_SCORE)
        weights = mask.unsqueeze(-1).float() * scores.exp()
        return total(weights * x.float()) / (1 + total(weights))


POOLINGS = {"mean": MeanPooling, "attention": AttentionPooling}
