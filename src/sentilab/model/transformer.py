"""The stack: embeddings, then blocks. It is an encoder, or with `causal` set a decoder."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sentilab.config import ModelConfig
from sentilab.model.attention import MultiHeadAttention
from sentilab.model.block import TransformerBlock
from sentilab.model.custom_blocks import block_class
from sentilab.model.embedding import Embedding
from sentilab.model.experts import MixtureOfExperts
from sentilab.model.feed_forward import FeedForward
from sentilab.model.layouts import Layout, Padded, padding_mask
from sentilab.model.packing import fastest_layout
from sentilab.model.state_space import StateSpace

PACKABLE = {MultiHeadAttention, FeedForward, MixtureOfExperts}  # they work on any layout
BUILT_IN = {*PACKABLE, StateSpace}  # any other part is handed [B, L, D] and a mask


def build_mixer(config: ModelConfig, depth: int) -> nn.Module:
    name = config.mixer
    if name == "hybrid":
        name = "attention" if depth % 2 else "ssm"
    if name == "attention":
        return MultiHeadAttention(config, depth)
    return StateSpace(config) if name == "ssm" else block_class(name)(config)


def build_feed_forward(config: ModelConfig) -> nn.Module:
    if "ffn" in config.custom_blocks:
        return block_class(config.ffn)(config)
    return MixtureOfExperts(config) if config.ffn == "moe" else FeedForward(config)


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        self.config = config
        self.fastest_layout = fastest_layout  # an export and attention maps need a plainer one
        self.embedding = Embedding(config, vocab_size, max_length)
        self.blocks = nn.ModuleList(
            TransformerBlock(config, build_mixer(config, depth), build_feed_forward(config))
            for depth in range(config.num_layers)
        )
        pre_norm = config.norm == "pre"
        self.norm = nn.LayerNorm(config.d_model, config.norm_eps) if pre_norm else nn.Identity()
        if pre_norm and not config.first_norm:
            self.blocks[0].attention_norm = nn.Identity()

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        """ids [B, L] and lengths [B] -> a vector for each token, [B, L, D]."""
        layout = layout or self.layout_for(ids, lengths)
        x, _ = layout.unpack(self.encode(self.embedding(ids, layout), layout))
        return x

    def vectors_at(self, ids: Tensor, lengths: Tensor, places: Tensor) -> Tensor:
        """Only those at places [M, (text, position)]: [M, D]."""
        layout = self.layout_for(ids, lengths)
        x = self.encode(self.embedding(ids, layout), layout)
        return layout.pick(x, places[:, 0], places[:, 1])

    def encode(self, x: Tensor, layout: Layout) -> Tensor:
        """Embeddings [..., D] -> the last layer's vectors, [..., D]."""
        if x.is_cpu and torch.is_autocast_enabled("cpu"):
            x = x.bfloat16()  # a CPU adds two different types far more slowly than one
        given = layout.real if self.has_custom_parts() else layout
        recompute = self.config.gradient_checkpointing and self.training
        for block in self.blocks:
            x = checkpoint(block, x, given, use_reentrant=False) if recompute else block(x, given)
        return self.norm(x)

    def layout_for(self, ids: Tensor, lengths: Tensor) -> Layout:
        """The fastest that all its parts work on. `lengths` stays on the host."""
        if self._part_types() <= PACKABLE:
            return self.fastest_layout(ids, lengths, self.config)
        return Padded(padding_mask(ids, lengths))

    def has_custom_parts(self) -> bool:
        return not self._part_types() <= BUILT_IN

    def _part_types(self) -> set[type]:
        return {type(part) for one in self.blocks for part in (one.attention, one.feed_forward)}

    def freeze(self, share: float) -> None:
        """The embeddings and this share of the blocks, where the backward pass then stops."""
        for part in (self.embedding, self.blocks[: int(share * len(self.blocks))]):
            part.requires_grad_(False)

    def describe(self) -> str:
        return f"a {self.config.num_layers}-layer Transformer, {self.config.d_model} wide"
