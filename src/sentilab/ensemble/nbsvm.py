"""The model of NBSVM, the linear baseline."""

from torch import Tensor, nn

from sentilab.ensemble.member import NgramModel
from sentilab.model.ngrams import ngram_keys, without_padding
from sentilab.utils.key_lookup import sorted_by_text


class LinearClassifier(NgramModel):
    """logits = bias + (sum of the weights of a text's known n-grams) / sqrt(their number)."""

    def keys_of(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return without_padding(ngram_keys(ids), lengths)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        keys = sorted_by_text(self.keys_of(ids, lengths).flatten(1))
        rows, known = self.table.find(keys)
        first = keys != nn.functional.pad(keys[:, :-1], (1, 0), value=-1)  # a repeat adds nothing
        present = (first & known).float()  # [B, 3L]
        total = self.table.sum_rows(rows, present)
        return self.bias + total / present.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
