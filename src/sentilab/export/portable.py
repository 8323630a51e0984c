"""Stand-ins for a model's large parts, which ONNX can express, and which may be pruned."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from sentilab.ensemble.member import NgramModel
from sentilab.model.ngrams import NgramTable
from sentilab.runs.packed_tensors import as_multiples

LEVELS = 127
WIDE_ROW = 16  # from here, a scale for each row costs little
LARGE_LAYER = 2**14  # weights


def narrowest(numbers: Tensor) -> Tensor:
    """Integers from 0 up, in the smallest type that holds them."""
    types = torch.uint8, torch.int16, torch.int32, torch.int64
    return numbers.to(next(kind for kind in types if numbers.max() <= torch.iinfo(kind).max))


class Rows(nn.Module):
    """[N, width], as it is or in 8 bits: w = scale * q * |q|, which keeps small weights fine."""

    values: Tensor
    scale: Tensor | None

    def __init__(self, weight: Tensor, quantised: bool) -> None:
        super().__init__()
        scale, self.step = None, 1.0
        if not quantised and (multiples := as_multiples(weight.detach())):  # of a rounded table
            weight, self.step = multiples
        elif quantised:
            largest = weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-12)
            scale = (largest if weight.shape[1] >= WIDE_ROW else largest.max()) / LEVELS**2
            weight = (weight.sign() * (weight.abs() / scale).sqrt()).round().to(torch.int8)
        self.register_buffer("values", weight.detach().clone())
        self.register_buffer("scale", scale)

    def forward(self, rows: Tensor | None = None) -> Tensor:
        def taken(table: Tensor) -> Tensor:
            return table if rows is None or not table.ndim else nn.functional.embedding(rows, table)

        values = taken(self.values).float()
        return (
            values * self.step if self.scale is None else values * values.abs() * taken(self.scale)
        )


class KeyIndex(nn.Module):
    """A hash table in tensors: ONNX has no searchsorted, and a whole binary search is 20 steps.

    key + 1 = quotient * buckets + bucket. Rows are sorted by bucket and then by quotient, so the
    search stays among a bucket's few rows, and needs only their quotients, which are short.
    """

    sizes: Tensor
    quotients: Tensor

    def __init__(self, keys: Tensor) -> None:
        super().__init__()
        self.buckets = max(len(keys), 64) | 1  # so that a quotient fits 32 bits
        quotients, buckets = (keys + 1) // self.buckets, (keys + 1) % self.buckets
        order = (buckets * (quotients.max() + 1) + quotients).argsort()
        self.order = torch.cat([order[:1], order])  # of the rows, which count from 1
        sizes = buckets.bincount(minlength=self.buckets)
        self.steps = (int(sizes.max()) - 1).bit_length()
        self.register_buffer("sizes", narrowest(sizes))
        self.register_buffer("quotients", narrowest(quotients[order]))

    def forward(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each key's row, and whether it has one. Keys start at -1."""
        # onnxruntime works these out on loading. An empty bucket gets row 0, which never fits.
        sizes, quotients = (
            self.sizes.int(),
            nn.functional.pad(self.quotients.int(), (1, 0), value=-1),
        )
        lasts = sizes.cumsum(0, dtype=torch.int32) * sizes.sign()
        firsts = lasts - sizes + sizes.sign()

        number = keys.flatten() + 1
        quotient = number // self.buckets
        bucket, quotient = number - quotient * self.buckets, quotient.int()
        row, last = firsts.index_select(0, bucket), lasts.index_select(0, bucket)
        for bit in reversed(range(self.steps)):
            probe = (row + 2**bit).minimum(last)
            row = torch.where(quotients.index_select(0, probe) <= quotient, probe, row)
        return row.view_as(keys), (quotients.index_select(0, row) == quotient).view_as(keys)


class HashedNgrams(nn.Module):
    """In place of an NgramTable. Softmax sees only differences, so two classes need one column."""

    def __init__(self, table: NgramTable, kept: Tensor | None, exclusive: bool) -> None:
        super().__init__()
        keys, weight = table.keys, table.weight.detach()
        if kept is not None:
            keys, weight = keys[kept], weight[kept]
        self.is_difference = exclusive and weight.shape[1] == 2
        if self.is_difference:
            weight = weight.diff()
        self.index = KeyIndex(keys)
        self.rows = Rows(weight[self.index.order], quantised=kept is not None)

    def find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        return self.index(keys)

    def sum_rows(self, rows: Tensor, shares: Tensor) -> Tensor:
        total = (shares.unsqueeze(1) @ self.rows(rows)).squeeze(1)
        return nn.functional.pad(total, (1, 0)) if self.is_difference else total

    def log_odds(self, rows: Tensor) -> Tensor:
        return self.rows(rows).squeeze(-1)


class PrunedEmbedding(nn.Module):
    """The rows that are not kept share their mean."""

    rest: Tensor

    def __init__(self, table: nn.Embedding, kept: Tensor) -> None:
        super().__init__()
        weight, self.num_embeddings = table.weight.detach(), table.num_embeddings
        self.index = KeyIndex(kept)
        self.rows = Rows(weight[kept][self.index.order], quantised=True)
        others = max(1, len(weight) - len(kept))
        self.register_buffer("rest", (weight.sum(dim=0) - weight[kept].sum(dim=0)) / others)

    def forward(self, ids: Tensor) -> Tensor:
        rows, known = self.index(ids)
        return self.rest + known.unsqueeze(-1).float() * (self.rows(rows) - self.rest)


class QuantisedLinear(nn.Module):
    """Smaller on disk alone: onnxruntime works the weights out once, on loading."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.rows, self.bias = Rows(layer.weight.detach(), quantised=True), layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.rows(), self.bias)


def portable(
    model: nn.Module, exclusive: bool, kept: Mapping[str, Tensor] | None = None
) -> nn.Module:
    """A copy that gives the same answers or, with the rows `kept` of each table, nearly so.

    `exclusive` is as in its task.
    """
    copied = copy.deepcopy(model)
    for name, part in model.named_modules():
        if isinstance(part, NgramTable):
            are_logits = isinstance(model.get_submodule(name.rpartition(".")[0]), NgramModel)
            table = HashedNgrams(part, kept[name] if kept else None, exclusive and are_logits)
            copied.set_submodule(name, table)
        elif kept and isinstance(part, nn.Embedding) and name in kept:
            copied.set_submodule(name, PrunedEmbedding(part, kept[name]))
        elif isinstance(part, nn.Embedding) and name.endswith("embedding.tokens"):
            copied.set_submodule(name, Rows(part.weight, quantised=False))
        elif kept and isinstance(part, nn.Linear) and part.weight.numel() >= LARGE_LAYER:
            copied.set_submodule(name, QuantisedLinear(part))
    return copied.eval()
