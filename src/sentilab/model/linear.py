"""A linear model on n-grams: the baseline, and the Transformer's first teacher."""

from typing import Any

import torch
from torch import Tensor, nn

from sentilab.model.ngrams import PRIME, NgramTable, ngram_hashes
from sentilab.model.transformer import padding_mask


def ngram_keys(ids: Tensor) -> Tensor:
    """[B, L] -> [B, L, 3]: a key for the 1-, 2- and 3-gram that end at each token."""
    return torch.cat([ids.unsqueeze(-1) + PRIME, ngram_hashes(ids)], dim=-1)


class LinearClassifier(NgramTable):
    """logits = bias + (sum of the weights of a text's known n-grams) / sqrt(their number)."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.empty(0, dtype=torch.int64))
        self.weight = nn.Parameter(torch.empty(0, classes))
        self.bias = nn.Parameter(torch.zeros(classes))

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = True) -> Any:
        # How many n-grams there are depends on the training text.
        self.keys = torch.empty_like(state_dict["keys"])
        self.weight = nn.Parameter(torch.empty(len(self.keys), len(self.bias)))
        return super().load_state_dict(state_dict, strict, assign)

    def keys_of(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return torch.where(padding_mask(ids, lengths).unsqueeze(-1), ngram_keys(ids), -1)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        keys = self.keys_of(ids, lengths).flatten(1).sort().values
        rows, known = self.find(keys)
        first = keys != nn.functional.pad(keys[:, :-1], (1, 0), value=-1)  # a repeat adds nothing
        present = (first & known).float()  # [B, 3L]
        total = self.sum_rows(rows, present)
        return self.bias + total / present.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
