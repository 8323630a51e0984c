"""Hashed ids for runs of neighbouring tokens."""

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
