"""What the characters of a vocabulary's tokens have in common."""

import unicodedata

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from sentilab.model.ngrams import MULTIPLIER, PRIME

MAX_CHARACTERS = 32  # of one token


def character_ngrams(spellings: list[str], sizes: range) -> sparse.csr_array:
    """[character n-grams, tokens] of ones."""
    # NFD splits off accents, and takes Hangul syllables apart into their letters.
    spelled = [unicodedata.normalize("NFD", text.lower())[:MAX_CHARACTERS] for text in spellings]
    codes = np.frombuffer("".join(spelled).encode("utf-32-le"), dtype=np.uint32).astype(np.int64)
    tokens = np.arange(len(spelled)).repeat([len(text) for text in spelled])
    hashes, keys, owners = np.ones_like(codes), [], []
    for size in range(1, sizes.stop):  # hashes[i] covers codes[i : i + size]
        last, of_last = codes[size - 1 :], tokens[size - 1 :]
        hashes = (hashes[: len(last)] * MULTIPLIER + last) % PRIME
        if size in sizes:
            in_one_token = tokens[: len(last)] == of_last
            keys.append(hashes[in_one_token])
            owners.append(of_last[in_one_token])
    ngrams, rows = np.unique(np.concatenate(keys), return_inverse=True)
    places = rows.astype(np.int32), np.concatenate(owners).astype(np.int32)
    present = np.ones(len(rows), dtype=bool)
    return sparse.csr_array((present, places), (len(ngrams), len(spelled))).astype(np.float32)


def token_edges(spellings: list[str], seen: np.ndarray) -> Tensor:
    """[V, 2], for `feature_keys`. It is empty if no token that was `seen` has such an edge."""
    edges = np.full((len(spellings), 2), -1)
    for index, text in enumerate(spellings):
        if not text.isascii():
            first, last = text.lstrip()[:1] or " ", text[-1]
            if unicodedata.east_asian_width(first) in ("W", "F"):
                edges[index, 0] = 2 * ord(first) + text.startswith(" ")
            if unicodedata.east_asian_width(last) in ("W", "F"):
                edges[index, 1] = ord(last)
    return torch.from_numpy(edges if (edges[seen] >= 0).any() else edges[:0])
