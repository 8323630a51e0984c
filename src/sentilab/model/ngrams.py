"""Optional embeddings give a vector to an n-gram, which is a token sequence such as "not bad"."""

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.layouts import padding_mask
from sentilab.utils.key_lookup import HashIndex, binary_search, suits_numpy

# Saved models depend on these numbers. A hash times MULTIPLIER stays within int64.
PRIME = 2_147_483_647
MULTIPLIER = 1_103_515_245


def ngram_hashes(ids: Tensor) -> Tensor:
    """Return the hashes [B, L, 2] of the 2-gram and 3-gram that end at each token in ids [B, L]."""
    tokens = nn.functional.pad(ids + 1, (2, 0))  # 0 stands for a position before the text.
    unigram = tokens[:, 2:] * MULTIPLIER % PRIME
    bigram = (unigram + tokens[:, 1:-1]) * MULTIPLIER % PRIME
    trigram = (bigram + tokens[:, :-2] + 1) * MULTIPLIER % PRIME
    return torch.stack([bigram, trigram], dim=-1)


def ngram_keys(ids: Tensor) -> Tensor:
    """Return the keys [B, L, 3] of the 1-, 2- and 3-gram that end at each token in ids [B, L].

    A 1-gram's key is its id plus PRIME, so it cannot collide with a hash.
    """
    return torch.cat([ids.unsqueeze(-1) + PRIME, ngram_hashes(ids)], dim=-1)


def mask_padding_keys(keys: Tensor, lengths: Tensor) -> Tensor:
    """Return the keys [B, L, K], with every key after the end of its text replaced by -1."""
    # -1 has every bit set, so a bitwise OR with -1 gives -1.
    return keys | (padding_mask(keys, lengths).long() - 1).unsqueeze(-1)


class NgramTable(nn.Module):
    """This table holds a row of weights for each known n-gram, and finds a row by its key.

    An export replaces it with a hash table.
    """

    keys: Tensor  # The keys are sorted, and have the shape [n-grams].

    def __init__(self, keys: Tensor, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("keys", keys)
        self.weight = nn.Parameter(weight, requires_grad=False)  # [n-grams, classes]
        self.index: HashIndex | None = None

    def find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Return each key's row in the table, and a mask that is True where the key is known."""
        if not suits_numpy(keys):
            return binary_search(self.keys, keys)
        table, index = self.keys.numpy(), self.index
        # The index is built on first use, and again after loading has replaced the keys.
        if index is None or not np.may_share_memory(index.table, table):
            index = self.index = HashIndex(table, np.arange(len(table)))
        rows, known = index.find(keys.flatten().numpy())
        return torch.from_numpy(rows).view_as(keys), torch.from_numpy(known).view_as(keys)

    def sum_rows(self, rows: Tensor, shares: Tensor) -> Tensor:
        """Return a weighted sum [B, classes] of the table's rows for each text.

        `rows` [B, K] holds indices into the table, and `shares` [B, K] holds their weights.
        """
        return nn.functional.embedding_bag(rows, self.weight, mode="sum", per_sample_weights=shares)

    def log_odds(self, rows: Tensor) -> Tensor:
        """Return the weight for class 1 minus the weight for class 0, at each index in `rows`."""
        weights = nn.functional.embedding(rows, self.weight)
        return weights[..., 1] - weights[..., 0]


def resize_to_stored_weights(
    module: nn.Module, weights: dict[str, Tensor], prefix: str, *_: object
) -> None:
    """Resize a module's tensors to the shapes of the stored weights that are about to be loaded.

    This is a pre-hook for `load_state_dict`. The number of n-grams depends on the training text, so
    the config cannot give these shapes.
    """
    for name, tensor in module.state_dict(keep_vars=True).items():
        tensor.data = tensor.new_empty(weights[prefix + name].shape)


class NgramEmbedding(nn.Module):
    """This layer learns a narrow vector for each hashed 2-gram and 3-gram."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.ngram_width or 2
        # The table starts at zero, so an n-gram that training never saw adds nothing.
        zeros = torch.zeros(config.ngram_buckets, width)
        self.table = nn.Embedding.from_pretrained(zeros, freeze=False)
        self.widen = nn.Linear(2 * width, config.d_model, bias=False)

    def forward(self, hashes: Tensor) -> Tensor:
        """Return vectors [..., D] for the hashes [..., 2] of the n-grams that end at each token."""
        return self.widen(self.table(hashes % self.table.num_embeddings).flatten(-2))


class LsaEmbedding(nn.Module):
    """This layer looks up a fixed vector for each common 1- to 3-gram, and learns to project it.

    The vectors come from latent semantic analysis (LSA), which needs no labels: see
    ensemble/linear/lsa.py. N-grams that occur in similar texts get similar vectors, so what the
    model learns about one n-gram carries over to similar n-grams.
    """

    def __init__(self, width: int, d_model: int) -> None:
        super().__init__()
        self.table = NgramTable(torch.zeros(1, dtype=torch.int64), torch.zeros(1, width))
        self.table.register_load_state_dict_pre_hook(resize_to_stored_weights)
        self.project = nn.Linear(width, d_model, bias=False)

    def lookup_keys(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the n-gram keys [B, L, 3] of a batch, with -1 on padding."""
        return mask_padding_keys(ngram_keys(ids), lengths)

    def forward(self, keys: Tensor) -> Tensor:
        """Return vectors [..., D] for n-gram keys [..., 3]. An unknown n-gram adds nothing."""
        rows, known = self.table.find(keys.flatten(end_dim=-2))
        vectors = self.table.sum_rows(rows, known.float())
        return self.project(vectors).unflatten(0, keys.shape[:-1])
