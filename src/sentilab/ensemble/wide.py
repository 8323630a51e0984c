"""The linear member: `recipe=linear`, and the wide half of wide and deep (Cheng et al. 2016)."""

import torch
from torch import Tensor, nn

from sentilab.ensemble.member import NgramModel
from sentilab.model.ngrams import MULTIPLIER, PRIME, without_padding
from sentilab.utils.key_lookup import sorted_by_text

BIGRAM, TRIGRAM, PAIR, JUNCTION = 1, 2, 3, 4  # key // PRIME. A token's own key is its id


def hashed(kind: int, a: Tensor, b: Tensor) -> Tensor:
    """A key for a and b together, or -1 if either is missing. a is below 2 x PRIME."""
    missing = a.minimum(b).clamp(max=0)  # 0, or -1, which has every bit set
    return (kind * PRIME + (a * MULTIPLIER + b) % PRIME) | missing


def before(x: Tensor, distance: int) -> Tensor:
    return nn.functional.pad(x, (distance, 0), value=-1)[:, : x.shape[1]]


def feature_keys(ids: Tensor, pair_window: int = 0, edges: Tensor | None = None) -> Tensor:
    """[B, L] -> [B, L, K]: a key for each feature that ends at a token, or -1.

    They are the 1-, 2- and 3-gram; the token paired, in either order, with each of the
    `pair_window` before it; and the character bigram that spans its start. edges [V, 2] has each
    token's first and last character, where that is a syllable or a word as in CJK.
    """
    bigram = hashed(BIGRAM, ids, before(ids, 1))
    keys = [ids, bigram, hashed(TRIGRAM, bigram, before(ids, 2))]
    for other in (before(ids, distance) for distance in range(1, pair_window + 1)):
        keys.append(hashed(PAIR, ids.minimum(other), ids.maximum(other)))
    if edges is not None and len(edges):
        first, last = edges[ids].unbind(dim=-1)
        keys.append(hashed(JUNCTION, first, before(last, 1)))
    return torch.stack(keys, dim=-1)


class NgramClassifier(NgramModel):
    """logits = bias + (sum of the weights of a text's distinct features) / sqrt(distinct tokens).

    Character n-grams need no rows here: fitting adds their weights to each token that has them.
    """

    edges: Tensor

    def __init__(self, classes: int, pair_window: int) -> None:
        super().__init__(classes)
        self.pair_window = pair_window
        self.register_buffer("edges", torch.zeros(0, 2, dtype=torch.int64))

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, classes]"""
        keys = sorted_by_text(self.keys_of(ids, lengths).flatten(1))
        distinct = keys != before(keys, 1)
        rows, known = self.table.find(keys)
        total = self.table.sum_rows(rows, (distinct & known).float())
        tokens = (distinct & (keys < PRIME)).float().sum(dim=1, keepdim=True)
        return self.bias + total / tokens.clamp(min=1).sqrt()

    def evidence(self, ids: Tensor, lengths: Tensor, negators: Tensor) -> Tensor:
        """Of two classes, the same sum token by token: [B, L, 4], as a Gate takes it.

        negators [V] is 1 for tokens such as "not", and 0 for the rest.
        """
        in_place = self.keys_of(ids, lengths)
        count = in_place[0].numel()
        numbered = sorted_by_text(
            (in_place.flatten(1) + 1) * count + torch.arange(count, device=ids.device)
        )
        keys = numbered // count
        keys, places = keys - 1, numbered - keys * count
        copies = (keys != before(keys, 1)).long().cumsum(dim=1)  # equal keys get one number
        counts = torch.zeros(keys.shape[0], keys.shape[1] + 1, device=ids.device)
        shares = 1 / counts.scatter_add(1, copies, torch.ones_like(keys).float()).gather(1, copies)
        rows, known = self.table.find(keys)
        terms = self.table.log_odds(rows) * shares * known.float()
        terms, shares = (x.scatter(1, places, x).view_as(in_place) for x in (terms, shares))
        of_token = shares[..., 0] * (in_place[..., 0] >= 0).float()
        marks = negators[ids]
        in_bigram = marks.maximum(before(marks, 1))
        negated = terms[..., 1] * in_bigram + terms[..., 2] * in_bigram.maximum(before(marks, 2))
        others = terms[..., 1:].sum(dim=-1) - negated
        return torch.stack([terms[..., 0], others, negated, of_token], dim=-1)

    def keys_of(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return without_padding(feature_keys(ids, self.pair_window, self.edges), lengths)
