"""The Transformer on any layout, and by default the fastest."""

import torch
from torch import Tensor

from sentilab.config import ModelConfig
from sentilab.model.attention import MultiHeadAttention
from sentilab.model.embedding import Embedding
from sentilab.model.experts import MixtureOfExperts
from sentilab.model.fast.cache import Cached
from sentilab.model.fast.layout import AttentionRules, Layout, Padded
from sentilab.model.fast.packed import fastest_layout
from sentilab.model.feed_forward import FeedForward
from sentilab.model.ngrams import ngram_hashes
from sentilab.model.parts import Parts
from sentilab.model.positions import rotate
from sentilab.model.state_space import StateSpace
from sentilab.model.transformer import Transformer


class PackedAttention(MultiHeadAttention):
    def __init__(self, config: ModelConfig, depth: int) -> None:
        super().__init__(config, depth)
        self.depth = depth

    def project(self, x: Tensor, layout: Layout) -> Tensor:
        qkv: Tensor = self.qkv(x).unflatten(-1, (3, self.num_heads, -1))  # [..., 3, H, d_k]
        if not self.rotary:
            return qkv
        q, k, v = qkv.unbind(-3)
        return torch.stack([rotate(q, layout.positions), rotate(k, layout.positions), v], dim=-3)

    def rules(self) -> AttentionRules:
        dropout = self.dropout if self.training else 0.0
        return AttentionRules(self.shift, dropout, self.distance, self.causal, self.depth)

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        if isinstance(layout, Tensor):
            return super().forward(x, layout)
        return self.output(layout.attend(self.project(x, layout), self.rules()).flatten(-2))


class PackedExperts(MixtureOfExperts):
    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        return super().forward(x, layout if isinstance(layout, Tensor) else layout.real)


class CachedStateSpace(StateSpace):
    def forward(self, x: Tensor, layout: Cached | Tensor) -> Tensor:
        if isinstance(layout, Tensor):
            return super().forward(x, layout)
        y, layout.past[id(self)] = self.continued(x, layout.real, layout.past.get(id(self)))
        return y


PACKABLE = {PackedAttention, PackedExperts, FeedForward}


class PackedTransformer(Transformer):
    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__(
            config, vocab_size, max_length, Parts(PackedAttention, CachedStateSpace, PackedExperts)
        )
        self.skip_padding = True  # False runs the plain definition

    def _kinds(self) -> set[type]:
        return {type(part) for one in self.blocks for part in (one.attention, one.feed_forward)}

    def can_pack(self) -> bool:
        """Any other part expects [B, L, D]."""
        return self.skip_padding and self._kinds() <= PACKABLE

    def can_cache(self) -> bool:
        return self._kinds() <= {*PACKABLE, CachedStateSpace}

    def layout_for(self, ids: Tensor, lengths: Tensor) -> Layout:
        config = self.config
        if self.can_pack():
            return fastest_layout(ids, lengths, config.window_size, config.causal, config.d_model)
        return Padded(ids, lengths, config.window_size)

    def forward(  # type: ignore[override]
        self, ids: Tensor, lengths: Tensor, layout: Layout | None = None
    ) -> tuple[Tensor, Layout]:
        """A vector for each token, and how they are laid out. `lengths` stays on the host."""
        layout = layout or self.layout_for(ids, lengths)
        return self.encode(embed(self.embedding, ids, layout), layout), layout

    def encode(self, x: Tensor, layout: Layout) -> Tensor:
        if x.is_cpu and torch.is_autocast_enabled("cpu"):
            x = x.bfloat16()  # a CPU adds two different types far more slowly than one
        plain = isinstance(layout, Padded) and not (isinstance(layout, Cached) or self.can_pack())
        return self.run_blocks(x, layout.real if plain else layout)


def embed(embedding: Embedding, ids: Tensor, layout: Layout) -> Tensor:
    hashes = layout.arrange(ngram_hashes(ids)) if embedding.ngrams else None
    return embedding.embed(
        layout.arrange(ids), hashes, layout.positions * layout.real, layout.lengths
    )
