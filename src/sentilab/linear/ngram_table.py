"""Which n-grams occur in which texts."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from sentilab.data.batches import batches_by_length, pad
from sentilab.data.tokens import TokenRows
from sentilab.model.linear import ngram_keys

TEXT_BITS = 30  # a key and a text's number share one int64


@dataclass
class NgramTable:
    keys: np.ndarray  # [n-grams], sorted
    counts: np.ndarray  # [n-grams]: in how many texts each occurs
    features: sparse.csr_array  # [texts, n-grams], as LinearClassifier weighs them


def tabulate_ngrams(rows: TokenRows, min_texts: int, limit: int) -> NgramTable:
    """The `limit` most common 1- to 3-grams among those in at least `min_texts` texts."""
    pairs = _distinct_pairs(rows)
    texts = pairs.astype(np.int32) & (2**TEXT_BITS - 1)
    pairs >>= TEXT_BITS
    starts = np.flatnonzero(np.concatenate([[True], pairs[1:] != pairs[:-1]]))
    keys, counts = pairs[starts], np.diff(starts, append=len(pairs))
    del pairs
    kept = most_common(counts, min(min_texts, counts.max()), limit)
    texts = texts[np.repeat(kept, counts)]
    keys, counts = keys[kept], counts[kept]
    ends = np.concatenate([[0], counts.cumsum()]).astype(sparse.get_index_dtype(maxval=len(texts)))
    scales = np.bincount(texts, minlength=len(rows)).clip(min=1).astype(np.float32) ** -0.5
    by_ngram = sparse.csc_array((scales[texts], texts, ends), shape=(len(rows), len(keys)))
    return NgramTable(keys, counts, by_ngram.tocsr())


def most_common(counts: np.ndarray, least: int, limit: int) -> np.ndarray:
    """A mask of at most `limit` of the highest counts, none below `least`."""
    candidates = np.flatnonzero(counts >= least)
    mask = np.zeros(len(counts), dtype=bool)
    mask[candidates[np.argsort(-counts[candidates], kind="stable")[:limit]]] = True
    return mask


def _distinct_pairs(rows: TokenRows) -> np.ndarray:
    """Every (key, text) once, in order. One sort does the work of a dictionary."""
    pairs = np.empty(3 * sum(map(len, rows)), dtype=np.int64)
    filled = 0
    for indices in batches_by_length(rows):
        ids, lengths = pad([rows[index] for index in indices])
        packed = ngram_keys(ids) << TEXT_BITS | torch.tensor(indices).view(-1, 1, 1)
        found = np.sort(packed[torch.arange(ids.shape[1]) < lengths.unsqueeze(1)].numpy(), None)
        found = found[np.diff(found, prepend=-1) != 0]
        pairs[filled : filled + len(found)] = found
        filled += len(found)
    pairs[:filled].sort()
    return pairs[:filled]
