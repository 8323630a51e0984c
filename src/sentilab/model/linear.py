"""The model of NBSVM, the linear baseline."""

import torch
from torch import Tensor, nn

from sentilab.model.layouts import Layout, padding_mask
from sentilab.model.ngrams import NgramModel, ngram_keys


class LinearClassifier(NgramModel):
    """logits = bias + (sum of the weights of a text's known n-grams) / sqrt(their number)."""

    def keys_of(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return torch.where(padding_mask(ids, lengths).unsqueeze(-1), ngram_keys(ids), -1)

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        keys = self.keys_of(ids, lengths).flatten(1).sort().values
        rows, known = self.table.find(keys)
        first = keys != nn.functional.pad(keys[:, :-1], (1, 0), value=-1)  # a repeat adds nothing
        present = (first & known).float()  # [B, 3L]
        total = self.table.sum_rows(rows, present)
        return self.bias + total / present.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
