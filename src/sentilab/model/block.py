"""One Transformer layer."""

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import Dropout
from sentilab.model.layouts import Layout


class TransformerBlock(nn.Module):
    """A token mixer and a feed-forward, each an f(x, layout) within a residual connection.

    Post-LN: x = norm(x + f(x)). Pre-LN: x = x + f(norm(x)).
    """

    def __init__(self, config: ModelConfig, mixer: nn.Module, feed_forward: nn.Module) -> None:
        super().__init__()
        self.pre_norm = config.norm == "pre"
        self.attention = mixer
        self.attention_norm: nn.Module = nn.LayerNorm(config.d_model, config.norm_eps)
        self.feed_forward = feed_forward
        self.feed_forward_norm = nn.LayerNorm(config.d_model, config.norm_eps)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        if self.pre_norm:
            x = x + self.dropout(self.attention(self.attention_norm(x), layout))
            return x + self.dropout(self.feed_forward(self.feed_forward_norm(x), layout))
        x = self.attention_norm(x + self.dropout(self.attention(x, layout)))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x, layout)))
