"""A block that builds its own parts."""

from typing import Any

from torch import Tensor

from sentilab.config import ModelConfig
from sentilab.model.block import TransformerBlock
from sentilab.model.fast.stack import PackedAttention
from sentilab.model.feed_forward import FeedForward


class Block(TransformerBlock):
    def __init__(self, config: ModelConfig, depth: int) -> None:
        super().__init__(config, PackedAttention(config, depth), FeedForward(config))

    def forward(self, x: Tensor, layout: Any) -> Tensor:
        return super().forward(x, layout)
