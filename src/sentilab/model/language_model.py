"""The stack with a head that names tokens: GPT if the stack is causal, and BERT if not."""

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.fast.head_loss import head_loss
from sentilab.model.fast.layout import Layout, Padded
from sentilab.model.transformer import Encoder


class LanguageModel(nn.Module):
    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        self.encoder = Encoder(config, vocab_size, max_length)

    @property
    def head(self) -> Tensor:
        """[V, D]. Tied: the table that reads tokens in also scores them, so there is no copy."""
        return self.encoder.embedding.tokens.weight

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, L, V]."""
        layout = layout or Padded(ids, lengths, self.encoder.config.window)
        x, _ = self.encoder(ids, lengths, layout)
        return x @ self.head.T

    def loss(
        self, ids: Tensor, lengths: Tensor, places: Tensor, answers: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The summed cross-entropy of answers [M] at places [M, (text, position)], and the hits."""
        x, layout = self.encoder(ids, lengths)
        return head_loss(layout.pick(x, places[:, 0], places[:, 1]), self.head, answers)
