"""The stack: embeddings, then blocks. It is an encoder, or with `causal` set a decoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sentilab.config import ModelConfig
from sentilab.model.block import TransformerBlock
from sentilab.model.embedding import Embedding
from sentilab.model.parts import PLAIN, Parts


def padding_mask(ids: Tensor, lengths: Tensor) -> Tensor:
    """By length, and not ids != pad: a text may contain "[PAD]"."""
    return torch.arange(ids.shape[1], device=ids.device) < lengths.to(ids.device).unsqueeze(1)


class Transformer(nn.Module):
    def __init__(
        self, config: ModelConfig, vocab_size: int, max_length: int, parts: Parts = PLAIN
    ) -> None:
        super().__init__()
        self.config = config
        self.embedding = Embedding(config, vocab_size, max_length)
        self.blocks = nn.ModuleList(
            TransformerBlock(config, parts.mixer(config, depth), parts.feed_forward(config))
            for depth in range(config.num_layers)
        )
        pre_norm = config.norm == "pre"
        self.norm = nn.LayerNorm(config.d_model, config.norm_eps) if pre_norm else nn.Identity()

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, L] and lengths [B] -> a vector for each token, [B, L, D]."""
        mask = padding_mask(ids, lengths)
        return self.run_blocks(self.embedding(ids, mask), mask)

    def freeze(self, share: float) -> None:
        """The embeddings and this share of the blocks, where the backward pass then stops."""
        for part in (self.embedding, self.blocks[: int(share * len(self.blocks))]):
            part.requires_grad_(False)

    def run_blocks(self, x: Tensor, mask: Any) -> Tensor:
        recompute = self.config.gradient_checkpointing and self.training
        for block in self.blocks:
            x = checkpoint(block, x, mask, use_reentrant=False) if recompute else block(x, mask)
        return self.norm(x)
