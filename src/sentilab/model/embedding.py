"""From token ids to the vectors that enter the first layer."""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import Dropout
from sentilab.model.ngrams import ngram_hashes
from sentilab.model.positions import sinusoidal_table
from sentilab.model.subwords import SubwordEmbedding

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


class Embedding(nn.Module):
    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        self.kind = config.positions
        self.scale = config.d_model**0.5 if config.scale_embeddings else 1.0
        self.tokens = trainable_table(
            config.embedding_std * torch.randn(vocab_size, config.d_model)
        )
        self.ngrams = NgramEmbedding(config) if config.ngram_buckets else None
        self.subwords = SubwordEmbedding(config) if config.subwords else None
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

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """ids [B, L] -> [B, L, D]"""
        positions = torch.arange(ids.shape[1], device=ids.device) * mask
        hashes = ngram_hashes(ids) if self.ngrams else None
        return self.embed(ids, hashes, positions, mask.sum(dim=1, keepdim=True))

    def embed(
        self, ids: Tensor, hashes: Tensor | None, positions: Tensor, lengths: Tensor
    ) -> Tensor:
        """Each token by itself, given its n-grams, its position and the length of its text."""
        if self.subwords is not None and self.subwords.ngrams.numel():
            distinct, places = ids.unique(return_inverse=True)  # each is spelled once a batch
            x = nn.functional.embedding(places, self.tokens(distinct) + self.subwords(distinct))
        else:
            x = self.tokens(ids)
        if self.scale != 1:
            x = x * self.scale
        if self.ngrams is not None:
            x = x + self.ngrams(hashes).float()
        if self.positions is not None:
            rows = (
                positions * PARTS // lengths.clamp(min=1) if self.kind == "relative" else positions
            )
            x = x + nn.functional.embedding(rows, self.positions)
        return self.dropout(x if self.norm is None else self.norm(x))

    @torch.no_grad()
    def fold_subwords(self) -> None:
        if self.subwords is not None and self.subwords.ngrams.numel():
            table = self.tokens.weight
            table += self.subwords.eval()(torch.arange(len(table), device=table.device))
            self.subwords.spell(torch.zeros(0, 0, dtype=torch.int64))
