"""One Transformer layer."""

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.attention import SelfAttention
from sentilab.model.dropout import Dropout
from sentilab.model.fast.layout import Layout
from sentilab.model.feed_forward import FeedForward


class Block(nn.Module):
    """Post-LN: x = norm(x + f(x)). Pre-LN: x = x + f(norm(x))."""

    def __init__(self, config: ModelConfig, depth: int) -> None:
        super().__init__()
        self.pre_norm = config.norm == "pre"
        self.attention = SelfAttention(config, depth)
        self.attention_norm = nn.LayerNorm(config.d_model)
        self.feed_forward = FeedForward(config)
        self.feed_forward_norm = nn.LayerNorm(config.d_model)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        if self.pre_norm:
            x = x + self.dropout(self.attention(self.attention_norm(x), layout))
            return x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))
        x = self.attention_norm(x + self.dropout(self.attention(x, layout)))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))
