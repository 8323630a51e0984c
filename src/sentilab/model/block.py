"""A block is one layer of the Transformer: attention, and then a feed-forward network."""

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import Dropout
from sentilab.model.layouts import Layout
from sentilab.model.norms import build_norm


class TransformerBlock(nn.Module):
    """This layer applies two sublayers in turn, and adds each one's output to its input.

    That sum is a residual connection. It gives gradients a direct path through a deep stack.
    For a sublayer f, the paper computes norm(x + f(x)), which is called Post-LN and is the default.
    `model.norm=pre` computes x + f(norm(x)) instead, which is called Pre-LN.
    """

    def __init__(self, config: ModelConfig, mixer: nn.Module, feed_forward: nn.Module) -> None:
        """Build a block from its sublayers. The `mixer` is usually MultiHeadAttention."""
        super().__init__()
        self.pre_norm = config.norm == "pre"
        self.attention = mixer
        self.attention_norm = build_norm(config)
        self.feed_forward = feed_forward
        self.feed_forward_norm = build_norm(config)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        """Return a new vector for each token in x [..., D], in the same shape."""
        if self.pre_norm:
            x = x + self.dropout(self.attention(self.attention_norm(x), layout))
            return x + self.dropout(self.feed_forward(self.feed_forward_norm(x), layout))
        x = self.attention_norm(x + self.dropout(self.attention(x, layout)))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x, layout)))
