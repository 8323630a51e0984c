"""The part that `model.mixer`, `model.ffn` or `model.pooling` names: ours, or the user's own.

Each is built as Class(config) and called as forward(x, mask), with x [B, L, D] and mask [B, L].
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from sentilab.config import ModelConfig
from sentilab.model.attention import MultiHeadAttention
from sentilab.model.experts import MixtureOfExperts
from sentilab.model.feed_forward import FeedForward
from sentilab.model.own_blocks import block_class
from sentilab.model.pooling import POOLINGS
from sentilab.model.state_space import StateSpace


@dataclass(frozen=True)
class Parts:
    """The fields are for `fast/`, which has its own versions of these."""

    attention: Callable[[ModelConfig, int], nn.Module] = MultiHeadAttention
    state_space: Callable[[ModelConfig], nn.Module] = StateSpace
    experts: Callable[[ModelConfig], nn.Module] = MixtureOfExperts

    def mixer(self, config: ModelConfig, depth: int) -> nn.Module:
        name = ("ssm", "attention")[depth % 2] if config.mixer == "hybrid" else config.mixer
        if name == "attention":
            return self.attention(config, depth)
        return self.state_space(config) if name == "ssm" else block_class(name)(config)

    def feed_forward(self, config: ModelConfig) -> nn.Module:
        if "ffn" in config.own_blocks:
            return block_class(config.ffn)(config)
        return self.experts(config) if config.ffn == "moe" else FeedForward(config)


PLAIN = Parts()


def pooling(config: ModelConfig) -> nn.Module:
    return (POOLINGS.get(config.pooling) or block_class(config.pooling))(config)
