"""Which n-grams occur in which texts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.model.layouts import padding_mask
from sentilab.model.ngrams import ngram_keys
from sentilab.utils.threads import one_for_each_core

TEXT_BITS = 29  # a key and a text's number share one int64
COLUMNS_AT_A_TIME = 64  # so that the rows being summed stay in the cache
KeysOf = Callable[[Tensor], Tensor]  # ids [B, L] -> keys [B, L, K], negative where there is none


@dataclass
class NgramCounts:
    keys: np.ndarray  # [n-grams], sorted
    features: sparse.csr_array  # [texts, n-grams], as LinearClassifier weighs them


def tabulate_ngrams(rows: TokenRows, min_texts: int, limit: int) -> NgramCounts:
    """The `limit` most common 1- to 3-grams among those in at least `min_texts` texts."""
    keys, counts, texts = occurrences(rows, ngram_keys)
    kept = most_common(counts, min(min_texts, counts.max()), limit)
    texts = texts[np.repeat(kept, counts)]
    keys, counts = keys[kept], counts[kept]
    scales = np.bincount(texts, minlength=len(rows)).clip(min=1).astype(np.float32) ** -0.5
    return NgramCounts(keys, by_key(counts, texts, len(rows), scales[texts]).T.tocsr())


def occurrences(rows: TokenRows, keys_of: KeysOf) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys, in how many texts each occurs, and those texts for each key in turn."""
    return group_by_key(_distinct_pairs(rows, keys_of))


def group_by_key(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `occurrences`, from sorted key << TEXT_BITS | text, which it overwrites."""
    texts = pairs.astype(np.int32) & (2**TEXT_BITS - 1)
    pairs >>= TEXT_BITS
    starts = np.flatnonzero(np.append(len(pairs) > 0, pairs[1:] != pairs[:-1]))
    return pairs[starts], np.diff(starts, append=len(pairs)), texts


def by_key(
    counts: np.ndarray, texts: np.ndarray, width: int, values: np.ndarray | None = None
) -> sparse.csr_array:
    """[keys, texts], by default of booleans."""
    ends = np.append(0, counts.cumsum()).astype(sparse.get_index_dtype(maxval=len(texts)))
    values = np.ones(len(texts), dtype=bool) if values is None else values
    return sparse.csr_array((values, texts, ends), shape=(len(counts), width))


def most_common(counts: np.ndarray, least: int, limit: int) -> np.ndarray:
    """A mask of at most `limit` of the highest counts, none below `least`. Ties go to the first."""
    if np.count_nonzero(mask := counts >= least) <= limit:
        return mask
    at_least = np.bincount(counts)[::-1].cumsum()[::-1]  # how many have each count or a higher one
    tied = np.count_nonzero(at_least > limit) - 1
    mask = counts > tied
    mask[np.flatnonzero(counts == tied)[: limit - np.count_nonzero(mask)]] = True
    return mask


def _distinct_pairs(rows: TokenRows, keys_of: KeysOf) -> np.ndarray:
    """Every (key, text) once, in order. One sort does the work of a dictionary."""

    def pairs_in(indices: list[int]) -> np.ndarray:
        ids, lengths = pad([rows[index] for index in indices])
        packed = keys_of(ids) << TEXT_BITS | torch.tensor(indices).view(-1, 1, 1)
        return distinct(packed.masked_fill_(~padding_mask(ids, lengths).unsqueeze(-1), -1).numpy())

    per_token = keys_of(torch.zeros(1, 1, dtype=torch.int64)).numel()
    pairs, filled = np.empty(per_token * sum(map(len, rows)), dtype=np.int64), 0
    for found in one_for_each_core(pairs_in, list(batches_by_length(rows))):
        pairs[filled : filled + len(found)] = found
        filled += len(found)
    pairs[:filled].sort()
    return pairs[:filled]


def distinct(pairs: np.ndarray) -> np.ndarray:
    """Sorted, each once, and without the negative ones."""
    pairs = np.sort(pairs, axis=None)
    pairs = pairs[np.searchsorted(pairs, 0) :]
    return pairs[np.diff(pairs, prepend=-1) != 0]


def multiply(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """matrix @ dense. Unlike SciPy's product, embedding_bag uses SIMD and every core."""
    indices, ends, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    products = [
        nn.functional.embedding_bag(
            indices,
            part.contiguous(),
            ends,
            mode="sum",
            per_sample_weights=None if values.dtype == torch.bool else values,
            include_last_offset=True,
        )
        for part in dense.split(COLUMNS_AT_A_TIME, dim=1)
    ]
    return products[0] if len(products) == 1 else torch.cat(products, dim=1)
