"""Hashed ids for runs of neighbouring tokens, and a table of weights by such ids."""

import torch
from torch import Tensor, nn

# Saved models depend on these. Their product with a hash stays within int64.
PRIME = 2_147_483_647
MULTIPLIER = 1_103_515_245


def ngram_hashes(ids: Tensor) -> Tensor:
    """Hash the 2-gram and the 3-gram that end at each token: [B, L] -> [B, L, 2]."""
    tokens = nn.functional.pad(ids + 1, (2, 0))  # 0 stands for "before the text"
    unigram = tokens[:, 2:] * MULTIPLIER % PRIME
    bigram = (unigram + tokens[:, 1:-1]) * MULTIPLIER % PRIME
    trigram = (bigram + tokens[:, :-2] + 1) * MULTIPLIER % PRIME
    return torch.stack([bigram, trigram], dim=-1)


def take_stored_sizes(
    module: nn.Module, weights: dict[str, Tensor], prefix: str, *_: object
) -> None:
    """A hook before load_state_dict: how many n-grams there are depends on the training text."""
    for name, own in module.state_dict(keep_vars=True).items():
        own.data = own.new_empty(weights[prefix + name].shape)


class NgramTable(nn.Module):
    """A row of weights for each known n-gram. An export looks them up in a way of its own."""

    keys: Tensor  # [n-grams], sorted
    weight: Tensor  # [n-grams, classes]

    def keys_of(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """[B, L, K]: a key for each n-gram that ends at a token, or -1."""
        raise NotImplementedError

    def find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each key's row, and whether it has one."""
        rows = (torch.searchsorted(self.keys, keys, right=True) - 1).clamp(min=0)
        return rows, self.keys[rows] == keys

    def sum_rows(self, rows: Tensor, shares: Tensor) -> Tensor:
        """[B, K] and [B, K] -> [B, classes]"""
        return nn.functional.embedding_bag(rows, self.weight, mode="sum", per_sample_weights=shares)

    def log_odds(self, rows: Tensor) -> Tensor:
        """Of the second of two classes."""
        weights = nn.functional.embedding(rows, self.weight)
        return weights[..., 1] - weights[..., 0]
