"""Starting values for the embeddings, from what the run's own text has shown."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.tokens import TokenRows, token_counts
from sentilab.linear.spelling import character_ngrams
from sentilab.model.embedding import Embedding
from sentilab.model.ngrams import PRIME
from sentilab.model.transformer import Transformer

POLARITY_SCALE = 3.0  # its spread, in units of the other dimensions' spread
FREQUENCY_SCALE = 8.0
SUBWORD_SIZES = range(3, 6)


@torch.no_grad()
def start_from_frequencies(
    encoder: Transformer, rows: TokenRows, last: nn.LayerNorm | None = None
) -> None:
    """Make a language model's first guess the tokens' frequencies, through one dimension.

    A tied head has no bias to hold them, and would bend every embedding to learn them.
    `last` is the norm before the head, if that is not the encoder's.
    """
    table = encoder.embedding.tokens.weight
    scores = torch.from_numpy(np.log1p(token_counts(rows, len(table))))
    table[:, 0] = (scores - scores.mean()) / FREQUENCY_SCALE
    norm = encoder.norm if encoder.config.norm == "pre" else encoder.blocks[-1].feed_forward_norm
    last = last or cast(nn.LayerNorm, norm)
    last.weight[0], last.bias[0] = 0, FREQUENCY_SCALE


@torch.no_grad()
def start_from_word_vectors(embedding: Embedding, ids: Tensor, vectors: Tensor) -> None:
    """Some noise stays, since it tells apart the words whose vectors are alike."""
    table = embedding.tokens.weight
    length = table.std() * table.shape[1] ** 0.5
    table[ids] /= 2
    table[ids, : vectors.shape[1]] += nn.functional.normalize(vectors) * length


@torch.no_grad()
def start_from_polarity(
    embedding: Embedding, keys: Tensor, counts: Tensor, coefficients: Tensor
) -> None:
    """Give the last few dimensions to each n-gram's coefficients, [n-grams, classes].

    The model starts out knowing roughly which way words point, and learns what context does.
    """
    table, ngrams = embedding.tokens.weight, embedding.ngrams
    coefficients = coefficients - coefficients.mean(dim=1, keepdim=True)
    variances, axes = torch.linalg.eigh(
        coefficients.T @ (coefficients * (counts / counts.sum())[:, None])
    )
    width = min(coefficients.shape[1] - 1, table.shape[1] // 2)
    spread = variances[-width:].mean().clamp(min=1e-12).sqrt()
    polarity = coefficients @ axes[:, -width:] * (POLARITY_SCALE * table.std() / spread)

    words = keys >= PRIME
    table[:, -width:] = 0
    table[keys[words] - PRIME, -width:] = polarity[words]
    if ngrams is not None:
        rows, narrow = ngrams.table.weight, min(width, ngrams.table.embedding_dim)
        rows[:, -narrow:].index_add_(0, keys[~words] % len(rows), polarity[~words, -narrow:])
        # Route those columns, of the 2-gram and of the 3-gram, to the same dimensions.
        routes = ngrams.widen.weight.view(table.shape[1], 2, -1)
        routes[-narrow:], routes[:, :, -narrow:] = 0, 0
        routes[-narrow:, :, -narrow:] = torch.eye(narrow).unsqueeze(1) * embedding.scale


@torch.no_grad()
def start_from_spellings(
    embedding: Embedding, spellings: list[str], seen: np.ndarray, fresh: bool
) -> None:
    """Give each token the character n-grams that at least two `seen` tokens have."""
    assert embedding.subwords is not None
    contains = character_ngrams([f"{text} " for text in spellings], SUBWORD_SIZES)
    shared = contains[np.flatnonzero(contains @ seen >= 2)].T.tocsr()  # [V, n-grams]
    counts = np.diff(shared.indptr)
    ngrams = np.full((len(spellings), counts.max()), -1)
    ngrams[np.arange(counts.max()) < counts[:, None]] = shared.indices
    embedding.subwords.spell(torch.from_numpy(ngrams))
    if fresh:  # only its spelling speaks for a token that training never sees
        embedding.tokens.weight[torch.from_numpy(~seen)] = 0
