"""From a vector for each token to one for the text: [B, L, D] -> [B, D]."""

from torch import Tensor, nn

from sentilab.config import ModelConfig

MAX_POOLING_SCORE = 15.0  # keeps exp() finite without a maximum for each text
FAR_BELOW = -1e4  # what padding counts as in a maximum


class ByText:
    """Reduces [B, L, D] over each text's tokens. A packed layout has its own way."""

    def sum_by_text(self, x: Tensor) -> Tensor:
        return x.sum(dim=1)

    def max_by_text(self, x: Tensor) -> Tensor:
        return x.amax(dim=1)

    def places(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's position, and the length of its text."""
        return mask.long().cumsum(dim=1) - 1, mask.sum(dim=1, keepdim=True)


PADDED = ByText()


class MeanPooling(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(self, x: Tensor, mask: Tensor, texts: ByText = PADDED) -> Tensor:
        weights = mask.unsqueeze(-1).float()
        return texts.sum_by_text(weights * x.float()) / texts.sum_by_text(weights).clamp(min=1)


class MeanMaxPooling(MeanPooling):
    """The mean says what a text is about, and the maximum catches a single telling word."""

    def forward(self, x: Tensor, mask: Tensor, texts: ByText = PADDED) -> Tensor:
        peak = texts.max_by_text(x.float() + FAR_BELOW * ~mask.unsqueeze(-1))
        return super().forward(x, mask, texts) + peak * (peak > FAR_BELOW / 2)


class AttentionPooling(nn.Module):
    """sum(w x) / (1 + sum(w)), where each token's weight is w = exp(importance(x)).

    The 1 is the weight of "no evidence": a few bland words cannot make a sure verdict.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.importance = nn.Linear(config.d_model, 1)

    def forward(self, x: Tensor, mask: Tensor, texts: ByText = PADDED) -> Tensor:
        scores = self.importance(x).float().clamp(max=MAX_POOLING_SCORE)
        weights = mask.unsqueeze(-1).float() * scores.exp()
        return texts.sum_by_text(weights * x.float()) / (1 + texts.sum_by_text(weights))


class EndPooling(MeanPooling):
    """One token speaks for the text: BERT's opening [CLS], or the last, which a decoder needs."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.last = config.pooling == "last"

    def forward(self, x: Tensor, mask: Tensor, texts: ByText = PADDED) -> Tensor:
        positions, lengths = texts.places(mask)
        return super().forward(x, mask & (positions == (lengths - 1) * int(self.last)), texts)


POOLINGS = {"mean": MeanPooling, "attention": AttentionPooling, "mean_max": MeanMaxPooling}
POOLINGS |= {"first": EndPooling, "last": EndPooling}
