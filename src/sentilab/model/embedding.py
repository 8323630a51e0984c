"""From token ids to the vectors that enter the first layer."""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import Dropout
from sentilab.model.layouts import Layout, as_layout
from sentilab.model.ngrams import (
    NgramTable,
    ngram_hashes,
    ngram_keys,
    take_stored_sizes,
    without_padding,
)
from sentilab.model.positions import sinusoidal_table

PARTS = 16  # relative positions tell a token which sixteenth of its text it is in


def trainable_table(start: Tensor) -> nn.Embedding:
    return nn.Embedding.from_pretrained(start, freeze=False)


class NgramEmbedding(nn.Module):
    """A narrow vector for each hashed 2- and 3-gram, so that "not bad" has one of its own."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.ngram_width or 2
        # Zeros, so that an n-gram that training never saw says nothing.
        self.table = trainable_table(torch.zeros(config.ngram_buckets, width))
        self.widen = nn.Linear(2 * width, config.d_model, bias=False)

    def forward(self, hashes: Tensor) -> Tensor:
        """[..., 2] -> [..., D]"""
        return self.widen(self.table(hashes % self.table.num_embeddings).flatten(-2))


class LsaEmbedding(nn.Module):
    """A fixed vector for each common 1- to 3-gram, found without labels: see linear/lsa.py.

    N-grams that occur in similar texts get similar vectors, so a label on one teaches the others.
    """

    def __init__(self, width: int, d_model: int) -> None:
        super().__init__()
        self.table = NgramTable(torch.zeros(1, dtype=torch.int64), torch.zeros(1, width))
        self.table.register_load_state_dict_pre_hook(take_stored_sizes)
        self.project = nn.Linear(width, d_model, bias=False)

    def keys_of(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return without_padding(ngram_keys(ids), lengths)

    def forward(self, keys: Tensor) -> Tensor:
        """[..., 3] -> [..., D]. An unknown n-gram adds nothing."""
        rows, known = self.table.find(keys.flatten(end_dim=-2))
        vectors = self.table.sum_rows(rows, known.float())
        return self.project(vectors).unflatten(0, keys.shape[:-1])


class Embedding(nn.Module):
    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        self.kind = config.positions
        self.scale = config.d_model**0.5 if config.scale_embeddings else 1.0
        self.tokens = trainable_table(
            config.embedding_std * torch.randn(vocab_size, config.d_model)
        )
        self.ngrams = NgramEmbedding(config) if config.ngram_buckets else None
        self.lsa = LsaEmbedding(config.lsa_width, config.d_model) if config.lsa_width else None
        self.norm = nn.LayerNorm(config.d_model, config.norm_eps) if config.embedding_norm else None
        self.dropout = Dropout(config.dropout)

        self.positions: Tensor | None
        if self.kind == "sinusoidal":
            table = sinusoidal_table(max_length, config.d_model)
            self.register_buffer("positions", table, persistent=False)
        elif self.kind == "rotary":
            self.positions = None  # attention turns its queries and keys instead
        else:
            rows = max_length if self.kind == "learned" else PARTS
            self.positions = nn.Parameter(0.02 * torch.randn(rows, config.d_model))

    def forward(self, ids: Tensor, layout: Layout | Tensor) -> Tensor:
        """ids [B, L] -> [..., D]"""
        layout = as_layout(layout)
        x = self.tokens(layout.arrange(ids))
        if self.scale != 1:
            x = x * self.scale
        if self.ngrams is not None:
            x = x + self.ngrams(layout.arrange(ngram_hashes(ids))).float()
        if self.lsa is not None:
            x = x + self.lsa(layout.arrange(ngram_keys(ids))).float()
        if self.positions is not None:
            rows = layout.positions * layout.real  # padding may reach beyond the table
            if self.kind == "relative":
                rows = rows * PARTS // layout.lengths.clamp(min=1)
            x = x + nn.functional.embedding(rows, self.positions)
        if self.norm is not None:
            x = self.norm(x)
        return self.dropout(x)
