"""This module defines the linear member, a model on hashed n-grams and token pairs.

It is the whole model of `recipe=linear`. Beside a Transformer, it is the wide half of a wide and
deep model (Cheng et al. 2016).
"""

from typing import Any

import torch
from torch import Tensor, nn

from sentilab.ensemble.matrix_scaling import apply_matrix
from sentilab.ensemble.member import NgramModel
from sentilab.model.ngrams import MULTIPLIER, PRIME, mask_padding_keys
from sentilab.utils.key_lookup import sort_each_row

# A feature's kind is its key // PRIME. A single token has kind 0, and its key is its id.
BIGRAM, TRIGRAM, PAIR, JUNCTION = 1, 2, 3, 4


def hash_pair(kind: int, a: Tensor, b: Tensor) -> Tensor:
    """Hash `a` and `b` into a feature key, or return -1 where either of them is -1.

    `kind` numbers the type of feature, and each type gets its own range of keys. `a` must be below
    2 * PRIME.
    """
    missing = a.minimum(b).clamp(max=0)  # This is 0 or -1, and -1 has every bit set.
    return (kind * PRIME + (a * MULTIPLIER + b) % PRIME) | missing


def shift(x: Tensor, distance: int) -> Tensor:
    """Shift `x` [B, L] to the right by `distance` positions, and fill the gap with -1."""
    return nn.functional.pad(x, (distance, 0), value=-1)[:, : x.shape[1]]


def feature_keys(ids: Tensor, pair_window: int = 0, edges: Tensor | None = None) -> Tensor:
    """Return the keys [B, L, K] of the features that end at each token, with -1 for none.

    A token's features are, in order:

      - the 1-, 2- and 3-gram that end at the token;
      - its unordered pairs with each of the `pair_window` tokens before it;
      - the character bigram that spans the boundary with the previous token.

    The last feature needs `edges` [V, 2], which holds each token's first and last character. It is
    only used for scripts such as CJK, in which a character is a syllable or a word.
    """
    bigram = hash_pair(BIGRAM, ids, shift(ids, 1))
    keys = [ids, bigram, hash_pair(TRIGRAM, bigram, shift(ids, 2))]
    for other in (shift(ids, distance) for distance in range(1, pair_window + 1)):
        keys.append(hash_pair(PAIR, ids.minimum(other), ids.maximum(other)))
    if edges is not None and len(edges):
        first, last = edges[ids].unbind(dim=-1)
        keys.append(hash_pair(JUNCTION, first, shift(last, 1)))
    return torch.stack(keys, dim=-1)


class NgramClassifier(NgramModel):
    """An NgramClassifier adds up the weights of a text's distinct features.

        logits = bias + (sum of the features' weights) / sqrt(number of distinct tokens)

    Character n-grams need no rows in the table, because fitting adds their weights to each token
    that contains them.
    """

    edges: Tensor
    # If this is set, it mixes the classes' scores: see matrix_scaling.py.
    class_matrix: Tensor | None

    def __init__(self, classes: int, pair_window: int) -> None:
        super().__init__(classes)
        self.pair_window = pair_window
        self.register_buffer("edges", torch.zeros(0, 2, dtype=torch.int64))
        self.register_buffer("class_matrix", None)

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        if f"{prefix}class_matrix" in weights:  # The buffer must exist before it can be loaded.
            self.class_matrix = self.bias.new_empty(0)
        super()._load_from_state_dict(weights, prefix, *rest)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return logits [B, classes] for token ids [B, L] and text lengths [B]."""
        keys = sort_each_row(self.lookup_keys(ids, lengths).flatten(1))
        distinct = keys != shift(keys, 1)
        rows, known = self.table.find(keys)
        total = self.table.sum_rows(rows, (distinct & known).float())
        tokens = (distinct & (keys < PRIME)).float().sum(dim=1, keepdim=True)
        scores = self.bias + total / tokens.clamp(min=1).sqrt()
        return scores if self.class_matrix is None else apply_matrix(scores, self.class_matrix)

    def evidence(self, ids: Tensor, lengths: Tensor, negators: Tensor) -> Tensor:
        """Split a two-class model's log-odds among the tokens, as the evidence [B, L, 4].

        `Gate` in gate.py describes the four numbers. A repeated feature's weight is divided among
        its occurrences. `negators` [V] is 1 for tokens such as "not", and 0 for all other tokens.
        """
        unsorted_keys = self.lookup_keys(ids, lengths)
        count = unsorted_keys[0].numel()
        numbered = sort_each_row(
            (unsorted_keys.flatten(1) + 1) * count + torch.arange(count, device=ids.device)
        )
        keys = numbered // count
        keys, places = keys - 1, numbered - keys * count
        # Equal keys get the same number.
        copies = (keys != shift(keys, 1)).long().cumsum(dim=1)
        counts = torch.zeros(keys.shape[0], keys.shape[1] + 1, device=ids.device)
        shares = 1 / counts.scatter_add(1, copies, torch.ones_like(keys).float()).gather(1, copies)
        rows, known = self.table.find(keys)
        terms = self.table.log_odds(rows) * shares * known.float()
        terms, shares = (x.scatter(1, places, x).view_as(unsorted_keys) for x in (terms, shares))
        token_share = shares[..., 0] * (unsorted_keys[..., 0] >= 0).float()
        marks = negators[ids]
        in_bigram = marks.maximum(shift(marks, 1))
        negated = terms[..., 1] * in_bigram + terms[..., 2] * in_bigram.maximum(shift(marks, 2))
        others = terms[..., 1:].sum(dim=-1) - negated
        return torch.stack([terms[..., 0], others, negated, token_share], dim=-1)

    def lookup_keys(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return mask_padding_keys(feature_keys(ids, self.pair_window, self.edges), lengths)
