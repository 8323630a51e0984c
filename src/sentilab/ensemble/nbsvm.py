"""This module defines the model of the NBSVM baseline, which linear/regression.py fits."""

from torch import Tensor, nn

from sentilab.ensemble.member import NgramModel
from sentilab.model.ngrams import mask_padding_keys, ngram_keys
from sentilab.utils.key_lookup import sort_each_row


class LinearClassifier(NgramModel):
    """A LinearClassifier adds up the weights of a text's distinct 1-, 2- and 3-grams.

    logits = bias + (sum of the known n-grams' weights) / sqrt(number of known n-grams)
    """

    def lookup_keys(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return mask_padding_keys(ngram_keys(ids), lengths)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        keys = sort_each_row(self.lookup_keys(ids, lengths).flatten(1))
        rows, known = self.table.find(keys)
        # A repeated n-gram counts only once.
        first = keys != nn.functional.pad(keys[:, :-1], (1, 0), value=-1)
        present = (first & known).float()  # [B, 3L]
        total = self.table.sum_rows(rows, present)
        return self.bias + total / present.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
