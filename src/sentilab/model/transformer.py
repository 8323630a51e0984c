"""The stack: embeddings, then blocks. With `causal` set, it is a decoder-only stack."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sentilab.config import ModelConfig
from sentilab.model.block import Block
from sentilab.model.embedding import Embedding
from sentilab.model.fast.layout import Layout, Padded
from sentilab.model.fast.packed import fastest_layout


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        self.config = config
        self.skip_padding = True  # False runs the plain definition
        self.embedding = Embedding(config, vocab_size, max_length)
        self.blocks = nn.ModuleList(Block(config, depth) for depth in range(config.num_layers))
        self.norm = nn.LayerNorm(config.d_model) if config.norm == "pre" else nn.Identity()

    def forward(
        self, ids: Tensor, lengths: Tensor, layout: Layout | None = None
    ) -> tuple[Tensor, Layout]:
        """ids [B, L] and lengths [B] -> a vector for each token, and how they are laid out."""
        if layout is None and self.skip_padding:
            layout = fastest_layout(ids, lengths, self.config.window, self.config.causal)
        layout = layout or Padded(ids, lengths, self.config.window)
        x = self.embedding(ids, layout)
        if x.is_cpu and torch.is_autocast_enabled("cpu"):
            x = x.bfloat16()  # a CPU adds two different types far more slowly than one
        for block in self.blocks:
            if self.config.gradient_checkpointing and self.training:
                x = checkpoint(block, x, layout, use_reentrant=False)
            else:
                x = block(x, layout)
        return self.norm(x), layout
