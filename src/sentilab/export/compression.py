"""Pruning a model's tables and quantising the rest, to fit a size."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.data.tokens import TokenRows, batches_by_length
from sentilab.ensemble.member import NgramModel
from sentilab.export.portable import WIDE_ROW, portable
from sentilab.model.layouts import padding_mask
from sentilab.model.ngrams import NgramTable, ngram_hashes
from sentilab.tasks.task import LabelledTask
from sentilab.training.scoring import compute_logits

TOKEN_SHARES = 0.15, 0.4, 0.75  # of the room, to try for the token embeddings
DISCOUNT = 0.75  # from each count, as in Kneser-Ney: what occurred once will hardly occur again
INDEX_BYTES = 3
Kept = dict[str, Tensor]  # the rows of each table, by its module's name


def size_of(model: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in model.state_dict().values())


def smallest(model: nn.Module, task: LabelledTask) -> nn.Module:
    return portable(model, task.exclusive, {name: torch.arange(1) for name in _tables(model)})


def compressed(
    model: nn.Module, task: LabelledTask, size: int, texts: TokenRows, held_out: TokenRows
) -> nn.Module:
    """Within `size` bytes. Rows go by how much they add to `texts`. Tokens and n-grams then share
    the room in the way that keeps the answers on `held_out` closest to the whole model's.
    """
    tables, room = _tables(model), size - size_of(smallest(model, task))
    ranked = {
        name: _ranked(table, _counts(model, name, texts), task) for name, table in tables.items()
    }
    whole = task.probabilities(compute_logits(model, held_out))

    def distance(candidate: nn.Module) -> float:
        return np.square(task.probabilities(compute_logits(candidate, held_out)) - whole).sum()

    def candidate(share: float) -> nn.Module:
        spare = room
        while spare > 0:
            made = portable(model, task.exclusive, _within(spare, share, tables, ranked))
            if size_of(made) <= size:
                return made
            spare -= size_of(made) - size + room // 100  # an index may need wider integers
        return smallest(model, task)

    both = len({name.endswith("tokens") for name in tables}) == 2
    return min(map(candidate, TOKEN_SHARES), key=distance) if both else candidate(1)


def _tables(model: nn.Module) -> dict[str, Tensor]:
    return {
        name: part.weight.detach()
        for name, part in model.named_modules()
        if isinstance(part, NgramTable) or name.endswith(("embedding.tokens", "ngrams.table"))
    }


def _counts(model: nn.Module, name: str, texts: TokenRows) -> Tensor:
    """How often the texts use each row of a table."""
    table = model.get_submodule(name)
    counts = torch.zeros(len(table.get_parameter("weight")))
    for batch in batches_by_length(texts, 2**16):
        ids, lengths = pad([texts[row] for row in batch])
        real = padding_mask(ids, lengths)
        if isinstance(table, NgramTable):
            linear = cast(NgramModel, model.get_submodule(name.removesuffix(".table")))
            keys, uses = np.unique(linear.keys_of(ids, lengths).numpy(), return_counts=True)
            rows, known = table.find(torch.from_numpy(keys))
            counts.index_add_(0, rows, torch.from_numpy(uses).float() * known)
        else:
            used = ids[real] if name.endswith("tokens") else ngram_hashes(ids)[real] % len(counts)
            counts.index_add_(0, used.flatten(), torch.ones(used.numel()))
    return counts


def _ranked(weight: Tensor, counts: Tensor, task: LabelledTask) -> Tensor:
    """Rows by the squared error that dropping each would cause, the greatest first."""
    rows = weight.diff() if task.exclusive and weight.shape[1] == 2 else weight - weight.mean(dim=0)
    harm = (counts - DISCOUNT).clamp(min=0.1) * rows.square().sum(dim=1)
    return harm.argsort(descending=True, stable=True)


def _row_bytes(width: int) -> int:
    """Once quantised. Two classes need one column, and a wide row has a scale of its own."""
    if width == 2:
        return INDEX_BYTES + 1
    return INDEX_BYTES + width + (4 if width >= WIDE_ROW else 0)


def _within(room: int, token_share: float, tables: dict[str, Tensor], ranked: Kept) -> Kept:
    """What the tokens leave of their share goes to the n-grams, and the other way round."""
    price = {name: _row_bytes(weight.shape[1]) for name, weight in tables.items()}
    need = {name: price[name] * len(tables[name]) for name in tables}
    of_tokens = sum(need[name] for name in tables if name.endswith("tokens"))
    of_ngrams = sum(need.values()) - of_tokens
    for_tokens = min(of_tokens, max(token_share * room, room - of_ngrams))
    tokens, ngrams = for_tokens / max(1, of_tokens), (room - for_tokens) / max(1, of_ngrams)
    shares = {name: tokens if name.endswith("tokens") else ngrams for name in ranked}
    return {name: rows[: max(1, int(shares[name] * len(rows)))] for name, rows in ranked.items()}
