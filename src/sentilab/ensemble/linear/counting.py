"""Which n-grams occur in which texts: one pass chooses the n-grams, and another finds them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.model.ngrams import ngram_keys, without_padding
from sentilab.utils.key_lookup import HashIndex
from sentilab.utils.progress import progress_bar
from sentilab.utils.threads import one_for_each_core

MAX_COUNTED = 100_000_000  # keys. A larger corpus is sampled, which still shows its common n-grams
BATCH_TOKENS = 32_768
COLUMNS_AT_A_TIME = 64  # so that the rows being summed stay in the cache
KeysOf = Callable[[Tensor], Tensor]  # ids [B, L] -> keys [B, L, K], -1 where there is none


@dataclass
class NgramCounts:
    keys: np.ndarray  # [n-grams], sorted
    features: sparse.csr_array  # [texts, n-grams], as LinearClassifier weighs them


def tabulate_ngrams(rows: TokenRows, min_texts: int, limit: int) -> NgramCounts:
    """The `limit` most common 1- to 3-grams among those in at least `min_texts` texts."""
    keys, counts = document_frequencies(rows, ngram_keys)
    keys = keys[most_common(counts, min(min_texts, counts.max()), limit)]
    features = incidence_matrix(rows, ngram_keys, keys)
    sizes = np.diff(features.indptr)
    features.data = (sizes.clip(min=1).astype(np.float32) ** -0.5).repeat(sizes)
    return NgramCounts(keys, features)


def document_frequencies(rows: TokenRows, keys_of: KeysOf) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and in how many texts each occurs. A sort does the counting."""
    if (excess := _most_keys(rows, keys_of) / MAX_COUNTED) > 1:
        sample = np.random.default_rng(0).permutation(len(rows))[: math.ceil(len(rows) / excess)]
        rows = [rows[index] for index in sample]
    found, _, _ = _keys_by_text(rows, keys_of)
    found.sort()
    starts = np.flatnonzero(_is_first(found))
    return found[starts], np.diff(starts, append=len(found))


def incidence_matrix(rows: TokenRows, keys_of: KeysOf, table: np.ndarray) -> sparse.csr_array:
    """[texts, keys] of booleans: whether each text has each key of the sorted table."""
    columns, sizes, texts = _keys_by_text(rows, keys_of, HashIndex(table, np.arange(len(table))))
    ends = np.append(0, sizes.cumsum()).astype(sparse.get_index_dtype(maxval=len(columns)))
    present = np.ones(len(columns), dtype=bool)
    return sparse.csr_array((present, columns, ends), (len(rows), len(table)))[np.argsort(texts)]


def _keys_by_text(
    rows: TokenRows, keys_of: KeysOf, index: HashIndex | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys of each text in turn, how many each has, and the order of those texts.

    An index turns each key that it holds into its row, and drops the others.
    """

    def of_batch(indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
        ids, lengths = pad([rows[row] for row in indices])
        keys = np.sort(without_padding(keys_of(ids), lengths).flatten(1).numpy())
        kept = _is_first(keys) & (keys >= 0)
        if index:
            keys, known = (part.reshape(kept.shape) for part in index.find(keys.ravel()))
            kept &= known
        return keys[kept], np.count_nonzero(kept, axis=1)

    # Only the part that gets filled takes memory.
    found = np.empty(_most_keys(rows, keys_of), dtype=np.int32 if index else np.int64)
    batches, sizes, filled = list(batches_by_length(rows, BATCH_TOKENS)), [], 0
    parts = one_for_each_core(of_batch, batches)
    for keys, of_texts in progress_bar("n-grams", len(batches), "batch", iterable=parts):
        found[filled : filled + len(keys)] = keys
        filled += len(keys)
        sizes.append(of_texts)
    return found[:filled], np.concatenate(sizes), np.concatenate(batches)


def _most_keys(rows: TokenRows, keys_of: KeysOf) -> int:
    return keys_of(torch.zeros(1, 1, dtype=torch.int64)).numel() * sum(map(len, rows))


def _is_first(keys: np.ndarray) -> np.ndarray:
    """Of each run of equal keys, along the last axis."""
    first = np.ones(keys.shape, dtype=bool)
    np.not_equal(keys[..., 1:], keys[..., :-1], out=first[..., 1:])
    return first


def most_common(counts: np.ndarray, least: int, limit: int) -> np.ndarray:
    """A mask of at most `limit` of the highest counts, none below `least`. Ties go to the first."""
    if np.count_nonzero(mask := counts >= least) <= limit:
        return mask
    at_least = np.bincount(counts)[::-1].cumsum()[::-1]  # how many have each count or a higher one
    tied = np.count_nonzero(at_least > limit) - 1
    mask = counts > tied
    mask[np.flatnonzero(counts == tied)[: limit - np.count_nonzero(mask)]] = True
    return mask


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
