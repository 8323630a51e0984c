"""The Transformer is an embedding followed by a stack of blocks.

It is an encoder, as BERT is. With `model.causal=true` it is a decoder, as GPT is.
"""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sentilab.config import ModelConfig
from sentilab.model.attention import MultiHeadAttention
from sentilab.model.block import TransformerBlock
from sentilab.model.custom_blocks import build_custom_block
from sentilab.model.embedding import Embedding
from sentilab.model.experts import MixtureOfExperts
from sentilab.model.feed_forward import FeedForward
from sentilab.model.layouts import Layout, Padded, padding_mask, text_lengths
from sentilab.model.norms import build_norm
from sentilab.model.packing import choose_layout
from sentilab.model.state_space import StateSpace

PACKABLE = {MultiHeadAttention, FeedForward, MixtureOfExperts}  # These work on any layout.
BUILT_IN = {*PACKABLE, StateSpace}  # Any other sublayer is handed [B, L, D] and a mask.


class Transformer(nn.Module):
    """This model gives each token a vector that depends on the text around the token."""

    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        """Build a model with random weights, for texts of up to `max_length` tokens."""
        super().__init__()
        self.config = config
        self.embedding = Embedding(config, vocab_size, max_length)
        self.blocks = nn.ModuleList(
            TransformerBlock(config, build_mixer(config, depth), build_feed_forward(config, depth))
            for depth in range(config.num_layers)
        )
        # Pre-LN blocks do not normalise their output, so the stack ends with a norm of its own.
        pre_norm = config.norm == "pre"
        self.norm = build_norm(config) if pre_norm else nn.Identity()
        if pre_norm and not config.first_norm and self.blocks:
            self.blocks[0].attention_norm = nn.Identity()
        self.choose_layout = choose_layout  # A caller may replace this rule with its own.

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, layout: Layout | None = None
    ) -> Tensor:
        """Return the last hidden state [B, L, D] of each token in input_ids [B, L].

        `attention_mask` [B, L] is 1 on real tokens, and 0 on the padding after them. You may pass
        the texts' lengths [B] instead. A `layout` is optional, and can skip the padding for speed.
        """
        layout = layout or padded_layout(input_ids, attention_mask)
        hidden_states, _ = layout.unpack(self.encode(self.embedding(input_ids, layout), layout))
        return hidden_states

    def encode(self, x: Tensor, layout: Layout) -> Tensor:
        """Pass the embeddings x [..., D] through every block, and return the last one's output."""
        if x.is_cpu and torch.is_autocast_enabled("cpu"):
            x = x.bfloat16()  # A CPU is slow to add tensors of two different types.
        given = layout.real if self.has_custom_parts() else layout
        recompute = self.config.gradient_checkpointing and self.training
        for block in self.blocks:
            x = checkpoint(block, x, given, use_reentrant=False) if recompute else block(x, given)
        return self.norm(x)

    def hidden_states(
        self, input_ids: Tensor, attention_mask: Tensor | None = None
    ) -> list[Tensor]:
        """Return the embeddings and then each block's output, each of shape [B, L, D]."""
        mask = padded_layout(input_ids, attention_mask).real
        states = [self.embedding(input_ids, mask)]
        for block in self.blocks:
            states.append(block(states[-1], mask))
        return [*states[:-1], self.norm(states[-1])]

    def fastest_layout(self, ids: Tensor, lengths: Tensor) -> Layout:
        """Return the quickest layout for this batch that all of the model's sublayers work on."""
        if self._sublayer_types() <= PACKABLE:
            return self.choose_layout(ids, lengths, self.config)
        return padded_layout(ids, lengths)

    def vectors_at(self, ids: Tensor, lengths: Tensor, places: Tensor) -> Tensor:
        """Return the hidden states [M, D] of M tokens. A row of `places` is (text, position)."""
        layout = self.fastest_layout(ids, lengths)
        x = self.encode(self.embedding(ids, layout), layout)
        return layout.pick(x, places[:, 0], places[:, 1])

    def freeze(self, share: float) -> None:
        """Stop training the embedding and this share of the blocks, starting with the first."""
        for part in (self.embedding, self.blocks[: int(share * len(self.blocks))]):
            part.requires_grad_(False)

    def has_custom_parts(self) -> bool:
        """Return whether any block has a sublayer whose class is the user's own."""
        return not self._sublayer_types() <= BUILT_IN

    def _sublayer_types(self) -> set[type]:
        return {type(part) for one in self.blocks for part in (one.attention, one.feed_forward)}


def padded_layout(input_ids: Tensor, attention_mask: Tensor | None) -> Padded:
    """Return the ordinary layout of a batch, which has one row for each text."""
    return Padded(padding_mask(input_ids, text_lengths(input_ids, attention_mask)))


def build_mixer(config: ModelConfig, depth: int) -> nn.Module:
    """Return the sublayer that passes information between tokens. By default it is attention."""
    name = config.mixer
    if name == "hybrid":
        name = "attention" if depth % 2 else "ssm"
    if name == "attention":
        return MultiHeadAttention(config, depth)
    return StateSpace(config) if name == "ssm" else build_custom_block(config, "mixer", depth)


def build_feed_forward(config: ModelConfig, depth: int = 0) -> nn.Module:
    """Return the sublayer that transforms each token by itself."""
    if "ffn" in config.custom_blocks:
        return build_custom_block(config, "ffn", depth)
    return MixtureOfExperts(config) if config.ffn == "moe" else FeedForward(config)
