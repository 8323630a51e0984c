"""An encoder, a weighted mean over its tokens, and a linear layer."""

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.fast.layout import Layout
from sentilab.model.transformer import Encoder

MAX_POOLING_SCORE = 15.0  # keeps exp() finite without a maximum for each text


class Classifier(nn.Module):
    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(config, vocab_size, max_length)
        self.importance = nn.Linear(config.d_model, 1) if config.pooling == "attention" else None
        self.head = nn.Linear(config.d_model, classes)

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        """ids [B, L] on the model's device and lengths [B] on the host -> logits [B, classes]."""
        x, layout = self.encoder(ids, lengths, layout)
        weights = layout.real.unsqueeze(-1).float()  # [..., 1]
        if self.importance is None:
            total = layout.sum_by_text(weights).clamp(min=1)
        else:
            weights = weights * self.importance(x).float().clamp(max=MAX_POOLING_SCORE).exp()
            # The 1 is the weight of "no evidence": a few bland words cannot make a sure verdict.
            total = layout.sum_by_text(weights) + 1
        return self.head(layout.sum_by_text(weights * x.float()) / total)
