"""This module lets tokens share vectors for their character n-grams (Bojanowski et al. 2017).

A rare token then learns from the tokens that are spelled like it. The vectors exist only during
training. Afterwards they are added into the token embeddings, so they cost nothing in prediction.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.model.heads import SequenceClassifier

SIZES = range(3, 5)
MOST_NGRAMS = 12  # A token has at most this many n-grams.
DROPOUT = 0.3
PREFIX = "encoder.embedding."


class Subwords(nn.Module):
    """This layer gives each token the sum of the vectors of its character n-grams.

    The sum is divided by the square root of the token's number of n-grams.
    """

    ngrams: Tensor  # This holds each token's rows of the table [V, MOST_NGRAMS], padded with -1.

    def __init__(self, ngrams: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("ngrams", ngrams)
        start = torch.zeros(max(1, int(ngrams.max()) + 1), width)
        self.table = nn.Embedding.from_pretrained(start, freeze=False)

    def forward(self, ids: Tensor) -> Tensor:
        """Return a vector [..., D] for each token id."""
        ngrams = self.ngrams[ids.flatten()]
        present = (ngrams >= 0).float()
        weights = present * present.sum(dim=1, keepdim=True).clamp(min=1).rsqrt()
        weights = nn.functional.dropout(weights, DROPOUT, self.training)
        sums = nn.functional.embedding_bag(
            ngrams.clamp(min=0),
            self.table.weight,
            mode="sum",
            sparse=self.table.sparse,
            per_sample_weights=weights,
        )
        return sums.view(*ids.shape, -1)


@contextmanager
def share_subwords(
    model: SequenceClassifier, spellings: list[str], is_seen: np.ndarray
) -> Iterator[None]:
    """Add subword vectors to the model's token embeddings within the `with` block.

    When the block ends, the vectors are merged into the embedding table. `spellings` holds each
    token's text, and the mask `is_seen` marks the tokens that occur in training.
    """
    embedding = model.encoder.embedding
    subwords = Subwords(_ngram_table(spellings, is_seen), embedding.tokens.embedding_dim)
    embedding.subwords = subwords
    with embedding.tokens.register_forward_hook(lambda _, inputs, x: x + subwords(*inputs)):
        yield
    weights = fold_subwords(model.state_dict())
    del embedding.subwords
    model.load_state_dict(weights)


def _ngram_table(spellings: list[str], is_seen: np.ndarray) -> Tensor:
    """Return the ids [V, MOST_NGRAMS] of each token's character n-grams, padded with -1.

    An n-gram gets an id only if it occurs in at least two of the tokens that `is_seen` marks.
    """
    # This import loads SciPy, which predicting does not need.
    from sentilab.ensemble.linear.features import character_ngrams

    by_ngram = character_ngrams(spellings, SIZES)
    by_token = by_ngram[np.flatnonzero(by_ngram @ is_seen.astype(np.float32) >= 2)].T.tocsr()
    places = by_token.indptr[:-1, None] + np.arange(MOST_NGRAMS)
    numbers = np.append(by_token.indices, -1)  # Padding points at this last entry.
    return torch.from_numpy(
        numbers[np.where(places < by_token.indptr[1:, None], places, -1)]
    ).long()


def fold_subwords(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights with any subword vectors added into the token embeddings."""
    weights = dict(weights)
    # Each token has a row of n-gram ids, padded with -1.
    ngrams = weights.pop(f"{PREFIX}subwords.ngrams", None)
    table = weights.pop(f"{PREFIX}subwords.table.weight", None)
    if table is not None and ngrams is not None and ngrams.numel():
        counts = (ngrams >= 0).sum(dim=1)
        sums = nn.functional.embedding_bag(
            ngrams[ngrams >= 0], table, counts.cumsum(0) - counts, mode="sum"
        )
        tokens = f"{PREFIX}tokens.weight"
        weights[tokens] = weights[tokens] + sums * counts.clamp(min=1).rsqrt().unsqueeze(1)
    return weights
