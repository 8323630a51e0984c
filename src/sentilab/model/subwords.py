"""Vectors for character n-grams, which tokens share, as in fastText (Bojanowski et al. 2017)."""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.ngrams import take_stored_sizes


class SubwordEmbedding(nn.Module):
    """What a token's spelling adds to its vector. A rare token thus learns from its relatives.

    It is a way to train: `Embedding.fold_subwords` then adds it to the tokens' own table.
    """

    ngrams: Tensor  # [V, most]: each token's rows of the table, and -1 after its last

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = config.subword_dropout
        self.register_buffer("ngrams", torch.zeros(0, 0, dtype=torch.int64))
        self.table = nn.Embedding.from_pretrained(torch.zeros(1, config.d_model), freeze=False)
        self.register_load_state_dict_pre_hook(take_stored_sizes)

    def spell(self, ngrams: Tensor) -> None:
        """Start again from zeros, with these n-grams."""
        rows = int(ngrams.max()) + 1 if ngrams.numel() else 0
        table = torch.zeros(max(1, rows), self.table.embedding_dim)
        self.load_state_dict({"ngrams": ngrams, "table.weight": table})

    def forward(self, ids: Tensor) -> Tensor:
        """[N] -> [N, D]: the sum of each token's n-grams, over the root of their number."""
        ngrams, p = self.ngrams[ids], self.dropout if self.training else 0.0
        kept = present = ngrams >= 0
        if p:
            kept = present & (torch.rand(ngrams.shape, device=ids.device) >= p)
        counts = kept.sum(dim=1)
        sums = nn.functional.embedding_bag(
            ngrams[kept],
            self.table.weight,
            counts.cumsum(0) - counts,
            mode="sum",
            sparse=self.table.sparse,
        )
        return sums * present.sum(dim=1, keepdim=True).clamp(min=1).rsqrt() / (1 - p)
