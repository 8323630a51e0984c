"""The embedding turns token ids into the vectors that enter the first block."""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import Dropout
from sentilab.model.layouts import Layout, as_layout
from sentilab.model.ngrams import LsaEmbedding, NgramEmbedding, ngram_hashes, ngram_keys
from sentilab.model.norms import build_norm
from sentilab.model.positions import sinusoidal_table

PARTS = 16  # With relative positions, a token is told which sixteenth of its text it is in.


class Embedding(nn.Module):
    """This layer looks up a vector for each token, and adds a vector for the token's position.

    Attention alone ignores the order of the tokens. The position vectors supply that order.
    """

    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        start = config.embedding_std * torch.randn(vocab_size, config.d_model)
        self.tokens = nn.Embedding.from_pretrained(start, freeze=False)
        self.dropout = Dropout(config.dropout)

        # The tutorial uses none of these four variants.
        self.scale = config.d_model**0.5 if config.scale_embeddings else 1.0
        self.ngrams = NgramEmbedding(config) if config.ngram_buckets else None
        self.lsa = LsaEmbedding(config.lsa_width, config.d_model) if config.lsa_width else None
        self.norm = build_norm(config) if config.embedding_norm else None

        self.position_kind = config.positions
        self.positions: Tensor | None
        if config.positions == "sinusoidal":
            table = sinusoidal_table(max_length, config.d_model)
            self.register_buffer("positions", table, persistent=False)
        elif config.positions == "rotary":
            self.positions = None  # Attention rotates its queries and keys instead.
        else:
            rows = max_length if config.positions == "learned" else PARTS
            self.positions = nn.Parameter(0.02 * torch.randn(rows, config.d_model))

    def forward(self, ids: Tensor, layout: Layout | Tensor) -> Tensor:
        """Return a vector [..., D] for each token in ids [B, L]."""
        layout = as_layout(layout)
        x = self.tokens(layout.arrange(ids))
        if self.scale != 1:
            x = x * self.scale
        if self.ngrams is not None:
            x = x + self.ngrams(layout.arrange(ngram_hashes(ids))).float()
        if self.lsa is not None:
            x = x + self.lsa(layout.arrange(ngram_keys(ids))).float()
        if self.positions is not None:
            rows = layout.positions * layout.real  # Padding takes row 0, which always exists.
            if self.position_kind == "relative":
                rows = rows * PARTS // layout.lengths.clamp(min=1)
            x = x + nn.functional.embedding(rows, self.positions)
        if self.norm is not None:
            x = self.norm(x)
        return self.dropout(x)
