"""This module shrinks a model to a given size, by pruning its tables and quantising its weights.

A *table* is a matrix with a row for each token or n-gram.
"""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.ensemble.member import NgramModel
from sentilab.export.portable import WIDE_ROW, portable_copy
from sentilab.model.layouts import padding_mask
from sentilab.model.ngrams import NgramTable, ngram_hashes
from sentilab.tasks.task import LabelledTask
from sentilab.training.scoring import compute_logits

# The token embeddings are tried with each of these shares of the available bytes.
TOKEN_SHARES = 0.15, 0.4, 0.75
# This is subtracted from each count, as in Kneser-Ney smoothing, since an n-gram that occurred once
# is unlikely to occur again.
DISCOUNT = 0.75
INDEX_BYTES = 3  # A KeyIndex takes about this many bytes for each row.
Kept = dict[str, Tensor]  # This lists row indices for each table, by the table's module name.


def size_of(model: nn.Module) -> int:
    """Return the number of bytes in a model's parameters and buffers."""
    return sum(tensor.nbytes for tensor in model.state_dict().values())


def smallest_model(model: nn.Module, task: LabelledTask) -> nn.Module:
    """Return the smallest possible copy of a model, which keeps one row of each table."""
    return portable_copy(model, task, {name: torch.arange(1) for name in _tables(model)})


def compress_model(
    model: nn.Module, task: LabelledTask, size: int, texts: TokenRows, held_out: TokenRows
) -> nn.Module:
    """Return a pruned and quantised copy of a model that takes at most `size` bytes.

    Each table keeps the rows that matter most on `texts`. Several ways to divide the bytes between
    tokens and n-grams are tried. The one whose outputs on `held_out` are closest to the whole
    model's is chosen.
    """
    tables, room = _tables(model), size - size_of(smallest_model(model, task))
    ranked = {
        name: _rank_rows(table, _count_row_uses(model, name, texts), task)
        for name, table in tables.items()
    }
    whole = task.outputs(compute_logits(model, held_out))

    def distance(candidate: nn.Module) -> float:
        return np.square(task.outputs(compute_logits(candidate, held_out)) - whole).sum()

    def candidate(share: float) -> nn.Module:
        """Return a copy that fits the size, with about `share` of the bytes spent on tokens."""
        spare = room
        while spare > 0:
            pruned = portable_copy(model, task, _choose_rows(spare, share, tables, ranked))
            if size_of(pruned) <= size:
                return pruned
            # The size was underestimated, as when an index needs wider integers.
            spare -= size_of(pruned) - size + room // 100
        return smallest_model(model, task)

    has_tokens_and_ngrams = len({name.endswith("tokens") for name in tables}) == 2
    return (
        min(map(candidate, TOKEN_SHARES), key=distance) if has_tokens_and_ngrams else candidate(1)
    )


def _tables(model: nn.Module) -> dict[str, Tensor]:
    """Return the weights of each table that can be pruned, by its module's name."""
    return {
        name: part.weight.detach()
        for name, part in model.named_modules()
        if isinstance(part, NgramTable) or name.endswith(("embedding.tokens", "ngrams.table"))
    }


def _count_row_uses(model: nn.Module, name: str, texts: TokenRows) -> Tensor:
    """Return how often the texts use each row of the named table."""
    table = model.get_submodule(name)
    counts = torch.zeros(len(table.get_parameter("weight")))
    for batch in batches_by_length(texts, 2**16):
        ids, lengths = pad([texts[row] for row in batch])
        real = padding_mask(ids, lengths)
        if isinstance(table, NgramTable):
            linear = cast(NgramModel, model.get_submodule(name.removesuffix(".table")))
            keys, uses = np.unique(linear.lookup_keys(ids, lengths).numpy(), return_counts=True)
            rows, known = table.find(torch.from_numpy(keys))
            counts.index_add_(0, rows, torch.from_numpy(uses).float() * known)
        else:
            used = ids[real] if name.endswith("tokens") else ngram_hashes(ids)[real] % len(counts)
            counts.index_add_(0, used.flatten(), torch.ones(used.numel()))
    return counts


def _rank_rows(weight: Tensor, counts: Tensor, task: LabelledTask) -> Tensor:
    """Return a table's row indices, sorted by the squared error that dropping each would cause.

    The row with the greatest error comes first.
    """
    rows = (
        weight.diff()
        if task.is_single_label and weight.shape[1] == 2
        else weight - weight.mean(dim=0)
    )
    harm = (counts - DISCOUNT).clamp(min=0.1) * rows.square().sum(dim=1)
    return harm.argsort(descending=True, stable=True)


def _row_bytes(width: int) -> int:
    """Return the bytes that one quantised row of a table takes, with its entry in the KeyIndex.

    Each weight takes one byte. A row for two classes is stored as a single weight. A wide row takes
    four more bytes for its own float32 scale.
    """
    if width == 2:
        return INDEX_BYTES + 1
    return INDEX_BYTES + width + (4 if width >= WIDE_ROW else 0)


def _choose_rows(room: int, token_share: float, tables: dict[str, Tensor], ranked: Kept) -> Kept:
    """Return the highest-ranked rows of each table that together fit in `room` bytes.

    Token tables get `token_share` of the bytes, and n-gram tables get the remainder. Bytes that one
    kind of table does not need go to the other kind.
    """
    price = {name: _row_bytes(weight.shape[1]) for name, weight in tables.items()}
    need = {name: price[name] * len(tables[name]) for name in tables}
    token_bytes = sum(need[name] for name in tables if name.endswith("tokens"))
    ngram_bytes = sum(need.values()) - token_bytes
    token_budget = min(token_bytes, max(token_share * room, room - ngram_bytes))
    tokens, ngrams = token_budget / max(1, token_bytes), (room - token_budget) / max(1, ngram_bytes)
    shares = {name: tokens if name.endswith("tokens") else ngrams for name in ranked}
    return {name: rows[: max(1, int(shares[name] * len(rows)))] for name, rows in ranked.items()}
