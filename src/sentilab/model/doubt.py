"""Less confidence in a text whose tokens training never saw, which is likely on another topic."""

import torch
from torch import Tensor, nn

from sentilab.model.transformer import padding_mask


class Doubt(nn.Module):
    """A factor for a text's logits: min(1, its share of familiar tokens / the usual share)^2.

    It changes no label. Until `learn` is called, it is 1.
    """

    familiar: Tensor  # [V], 0 or 1
    usual: Tensor

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.register_buffer("familiar", torch.zeros(vocab_size, dtype=torch.uint8))
        self.register_buffer("usual", torch.zeros(1))

    def learn(self, counts: Tensor) -> None:
        """From each token's count. By Good-Turing, new tokens are as common as those seen once."""
        self.familiar[counts.nonzero().flatten().to(self.familiar.device)] = 1
        self.usual.fill_(1 - (counts == 1).sum() / counts.sum().clamp(min=1))

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, L] and lengths [B] -> [B, 1]"""
        real = padding_mask(ids, lengths).float()
        known = (self.familiar[ids].float() * real).sum(dim=1, keepdim=True)
        expected = self.usual * real.sum(dim=1, keepdim=True)
        return ((1 + known) / (1 + expected)).clamp(max=1).square()
