"""Which n-grams occur in which texts: one pass chooses the n-grams, and another finds them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.model.key_lookup import HashIndex
from sentilab.model.ngrams import ngram_keys, without_padding
from sentilab.utils.progress import progress_bar
from sentilab.utils.threads import one_for_each_core

MAX_COUNTED = 100_000_000  # keys. A larger corpus is sampled, which still shows its common n-grams
BATCH_TOKENS = 32_768
COLUMNS_AT_A_TIME = 64  # so that the rows being summed stay in the cache
KeysOf = Callable[[Tensor], Tensor]  # ids [B, L] -> keys [B, L, K], -1 where there is none
Made = TypeVar("Made")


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
    per_token = keys_of(torch.zeros(1, 1, dtype=torch.int64)).numel()
    if (excess := per_token * sum(map(len, rows)) / MAX_COUNTED) > 1:
        sample = np.random.default_rng(0).permutation(len(rows))[: math.ceil(len(rows) / excess)]
        rows = [rows[index] for index in sample]
    found, filled = np.empty(per_token * sum(map(len, rows)), dtype=np.int64), 0
    batches = list(batches_by_length(rows, BATCH_TOKENS))
    for keys in _for_each_batch(lambda keys, _: keys, rows, batches, keys_of):
        found[filled : filled + len(keys)] = keys
        filled += len(keys)
    found = found[:filled]
    found.sort()
    starts = np.flatnonzero(_is_first(found))
    return found[starts], np.diff(starts, append=filled)


def incidence_matrix(rows: TokenRows, keys_of: KeysOf, table: np.ndarray) -> sparse.csr_array:
    """[texts, keys] of booleans: whether each text has each key of the sorted table."""
    index = HashIndex(table, np.arange(len(table)))

    def block(keys: np.ndarray, sizes: np.ndarray) -> sparse.csr_array:
        columns, known = index.find(keys)
        kept = np.flatnonzero(known)
        ends = np.searchsorted(kept, np.append(0, sizes.cumsum())).astype(np.int32)
        parts = np.ones(len(kept), dtype=bool), columns[kept].astype(np.int32), ends
        return sparse.csr_array(parts, shape=(len(sizes), len(table)))

    batches = list(batches_by_length(rows, BATCH_TOKENS))
    by_length = sparse.vstack(list(_for_each_batch(block, rows, batches, keys_of)), format="csr")
    return by_length[np.argsort(np.concatenate(batches))]


def _for_each_batch(
    make: Callable[[np.ndarray, np.ndarray], Made],
    rows: TokenRows,
    batches: list[list[int]],
    keys_of: KeysOf,
) -> Iterable[Made]:
    """`make` gets the distinct keys of each text in turn, and how many each text has."""

    def of_batch(indices: list[int]) -> Made:
        ids, lengths = pad([rows[index] for index in indices])
        keys = np.sort(without_padding(keys_of(ids), lengths).flatten(1).numpy())
        distinct = _is_first(keys) & (keys >= 0)
        return make(keys[distinct], np.count_nonzero(distinct, axis=1))

    made = one_for_each_core(of_batch, batches)
    return progress_bar("n-grams", len(batches), "batch", iterable=made)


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
