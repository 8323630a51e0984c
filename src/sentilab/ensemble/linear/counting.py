"""This module finds which n-grams occur in which texts.

One pass over the corpus chooses the n-grams, and a second pass builds their sparse matrix. Each
n-gram is identified by an integer key.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.model.ngrams import mask_padding_keys, ngram_keys
from sentilab.utils.key_lookup import HashIndex
from sentilab.utils.progress import progress_bar
from sentilab.utils.threads import parallel_map

# A corpus with more keys than this is sampled. The sample still shows its common n-grams.
MAX_COUNTED = 100_000_000
BATCH_TOKENS = 32_768
COLUMNS_AT_A_TIME = 64  # With this few columns, the rows that are being summed stay in the cache.
# Such a function maps token ids [B, L] to keys [B, L, K], with -1 where there is no n-gram.
KeysOf = Callable[[Tensor], Tensor]


@dataclass
class NgramCounts:
    """NgramCounts hold the keys of the chosen n-grams, and the texts' feature matrix."""

    keys: np.ndarray  # The keys [n-grams] are sorted.
    # In this matrix [texts, n-grams], each of a text's n entries is 1 / sqrt(n), as in nbsvm.py.
    features: sparse.csr_array


def tabulate_ngrams(rows: TokenRows, min_texts: int, limit: int) -> NgramCounts:
    """Choose the `limit` most common 1- to 3-grams, and build the texts' feature matrix.

    An n-gram must occur in at least `min_texts` texts. If none does, that minimum is lowered.
    """
    keys, counts = document_frequencies(rows, ngram_keys)
    keys = keys[most_common(counts, min(min_texts, counts.max()), limit)]
    features = incidence_matrix(rows, ngram_keys, keys)
    sizes = np.diff(features.indptr)
    features.data = (sizes.clip(min=1).astype(np.float32) ** -0.5).repeat(sizes)
    return NgramCounts(keys, features)


def document_frequencies(rows: TokenRows, keys_of: KeysOf) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys in sorted order, and the number of texts that contain each.

    A very large corpus is sampled, and the counts are then those of the sample.
    """
    if (excess := _max_key_count(rows, keys_of) / MAX_COUNTED) > 1:
        sample = np.random.default_rng(0).permutation(len(rows))[: math.ceil(len(rows) / excess)]
        rows = [rows[index] for index in sample]
    found, _, _ = _keys_by_text(rows, keys_of)
    found.sort()
    starts = np.flatnonzero(_is_first(found))
    return found[starts], np.diff(starts, append=len(found))


def incidence_matrix(rows: TokenRows, keys_of: KeysOf, table: np.ndarray) -> sparse.csr_array:
    """Return a boolean matrix [texts, keys] of which texts have which keys of a sorted table."""
    columns, sizes, texts = _keys_by_text(rows, keys_of, HashIndex(table, np.arange(len(table))))
    ends = np.append(0, sizes.cumsum()).astype(sparse.get_index_dtype(maxval=len(columns)))
    present = np.ones(len(columns), dtype=bool)
    return sparse.csr_array((present, columns, ends), (len(rows), len(table)))[np.argsort(texts)]


def _keys_by_text(
    rows: TokenRows, keys_of: KeysOf, index: HashIndex | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the texts' distinct keys end to end, each text's number of keys, and their order.

    The texts are processed in order of length, and the third result holds their indices in that
    order. With an `index`, each known key is replaced by its row number, and unknown keys are
    dropped.
    """

    def batch_keys(indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
        ids, lengths = pad([rows[row] for row in indices])
        keys = np.sort(mask_padding_keys(keys_of(ids), lengths).flatten(1).numpy())
        kept = _is_first(keys) & (keys >= 0)
        if index:
            keys, known = (part.reshape(kept.shape) for part in index.find(keys.ravel()))
            kept &= known
        return keys[kept], np.count_nonzero(kept, axis=1)

    # The operating system commits memory only for the part of this array that is filled.
    found = np.empty(_max_key_count(rows, keys_of), dtype=np.int32 if index else np.int64)
    batches, sizes, filled = list(batches_by_length(rows, BATCH_TOKENS)), [], 0
    parts = parallel_map(batch_keys, batches)
    for keys, batch_sizes in progress_bar("n-grams", len(batches), "batch", iterable=parts):
        found[filled : filled + len(keys)] = keys
        filled += len(keys)
        sizes.append(batch_sizes)
    return found[:filled], np.concatenate(sizes), np.concatenate(batches)


def _max_key_count(rows: TokenRows, keys_of: KeysOf) -> int:
    """Return an upper bound on the number of keys in the rows."""
    return keys_of(torch.zeros(1, 1, dtype=torch.int64)).numel() * sum(map(len, rows))


def _is_first(keys: np.ndarray) -> np.ndarray:
    """Return a mask of the sorted keys that differ from their predecessor on the last axis."""
    first = np.ones(keys.shape, dtype=bool)
    np.not_equal(keys[..., 1:], keys[..., :-1], out=first[..., 1:])
    return first


def most_common(counts: np.ndarray, least: int, limit: int) -> np.ndarray:
    """Return a mask of the `limit` highest counts, leaving out any count below `least`.

    Among equal counts, the earlier entries win.
    """
    if np.count_nonzero(mask := counts >= least) <= limit:
        return mask
    # at_least[c] is the number of entries whose count is c or more.
    at_least = np.bincount(counts)[::-1].cumsum()[::-1]
    tied = np.count_nonzero(at_least > limit) - 1
    mask = counts > tied
    mask[np.flatnonzero(counts == tied)[: limit - np.count_nonzero(mask)]] = True
    return mask


def multiply(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """Return the product of a sparse matrix and a dense tensor.

    This uses embedding_bag, because it runs with SIMD on every core and SciPy's product does not.
    """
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
