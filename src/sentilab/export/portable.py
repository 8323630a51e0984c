"""This module replaces a model's large tables and layers with forms that suit ONNX.

The replacements can also be pruned and quantised, which makes an export smaller.
"""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from sentilab.ensemble.member import NgramModel
from sentilab.model.ngrams import NgramTable
from sentilab.runs.packed_tensors import as_multiples
from sentilab.tasks.task import LabelledTask

LEVELS = 127  # A quantised weight is an integer from -127 to 127.
WIDE_ROW = 16  # A row at least this wide gets its own scale, which then adds little to its size.
LARGE_LAYER = 2**14  # A linear layer is quantised only if it has at least this many weights.


def _to_smallest_dtype(numbers: Tensor) -> Tensor:
    """Return non-negative integers in the smallest dtype that holds them."""
    types = torch.uint8, torch.int16, torch.int32, torch.int64
    return numbers.to(next(kind for kind in types if numbers.max() <= torch.iinfo(kind).max))


def _take(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values[indices]` for a vector of values.

    This becomes ONNX's GatherElements. Plain indexing becomes Gather, which is made for whole rows
    and is several times slower on single numbers.
    """
    return values.gather(0, indices.flatten()).view_as(indices)


class WeightTable(nn.Module):
    """A WeightTable stores a matrix [N, width], either exactly or quantised to 8 bits.

    A quantised weight is `scale * q * |q|` for an int8 `q`. The square gives small weights a finer
    resolution than large ones.
    """

    values: Tensor
    scale: Tensor | None

    def __init__(self, weight: Tensor, quantised: bool) -> None:
        super().__init__()
        scale, self.unit = None, 1.0
        # A rounded table is stored exactly, as small integer multiples of one unit.
        if not quantised and (multiples := as_multiples(weight.detach())):
            weight, self.unit = multiples
        elif quantised:
            largest = weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-12)
            scale = (largest if weight.shape[1] >= WIDE_ROW else largest.max()) / LEVELS**2
            weight = (weight.sign() * (weight.abs() / scale).sqrt()).round().to(torch.int8)
        self.register_buffer("values", weight.detach().clone())
        self.register_buffer("scale", scale)

    def forward(self, rows: Tensor | None = None) -> Tensor:
        """Return the rows with these indices as floats, or the whole matrix if `rows` is None."""

        def look_up(table: Tensor) -> Tensor:
            if rows is None or not table.ndim:
                return table
            if table.shape[1] == 1:
                return _take(table.flatten(), rows).unsqueeze(-1)
            return nn.functional.embedding(rows, table)

        values = look_up(self.values).float()
        return (
            values * self.unit
            if self.scale is None
            else values * values.abs() * look_up(self.scale)
        )


class KeyIndex(nn.Module):
    """A KeyIndex finds the row of each key, with a hash table that is made of tensors.

    ONNX has no searchsorted, and a binary search over all keys would take about 20 rounds. Each key
    is therefore split as `key + 1 = quotient * buckets + bucket`. Rows are sorted by bucket and
    then by quotient. A search stays among one bucket's few rows, and needs only their quotients,
    which are small integers.
    """

    sizes: Tensor
    quotients: Tensor

    def __init__(self, keys: Tensor) -> None:
        super().__init__()
        self.buckets = max(len(keys), 64) | 1  # With 64 buckets or more, a quotient fits 32 bits.
        quotients, buckets = (keys + 1) // self.buckets, (keys + 1) % self.buckets
        order = (buckets * (quotients.max() + 1) + quotients).argsort()
        # This gives each row's index in `keys`. Rows count from 1, so row 0 is a placeholder.
        self.order = torch.cat([order[:1], order])
        sizes = buckets.bincount(minlength=self.buckets)
        self.search_rounds = (int(sizes.max()) - 1).bit_length()
        self.register_buffer("sizes", _to_smallest_dtype(sizes))
        self.register_buffer("quotients", _to_smallest_dtype(quotients[order]))

    def forward(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Return each key's row, and whether the key is in the table. No key may be below -1."""
        # onnxruntime computes these constants once, when it loads the graph. An empty bucket points
        # to row 0, whose quotient of -1 matches no key.
        sizes, quotients = (
            self.sizes.int(),
            nn.functional.pad(self.quotients.int(), (1, 0), value=-1),
        )
        lasts = sizes.cumsum(0, dtype=torch.int32) * sizes.sign()
        firsts = lasts - sizes + sizes.sign()

        number = keys.flatten() + 1
        quotient = number // self.buckets
        bucket, quotient = number - quotient * self.buckets, quotient.int()
        row, last = _take(firsts, bucket), _take(lasts, bucket)
        for bit in reversed(range(self.search_rounds)):
            probe = (row + 2**bit).minimum(last)
            # This moves to the probe unless it is past the key. It is quicker than torch.where.
            row = row.maximum(probe * (_take(quotients, probe) <= quotient).int())
        return row.view_as(keys), (_take(quotients, row) == quotient).view_as(keys)


class HashedNgrams(nn.Module):
    """This table replaces an NgramTable, and finds the n-grams with a KeyIndex.

    If `kept` is given, only those rows are stored, and they are quantised. `for_softmax` says that
    the columns are logits for a softmax. Softmax depends only on differences, so two such columns
    are stored as one.
    """

    def __init__(self, table: NgramTable, kept: Tensor | None, for_softmax: bool) -> None:
        super().__init__()
        keys, weight = table.keys, table.weight.detach()
        if kept is not None:
            keys, weight = keys[kept], weight[kept]
        self.is_difference = for_softmax and weight.shape[1] == 2
        if self.is_difference:
            weight = weight.diff()
        self.index = KeyIndex(keys)
        self.rows = WeightTable(weight[self.index.order], quantised=kept is not None)

    def find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Return each key's row, and whether the key is in the table."""
        return self.index(keys)

    def sum_rows(self, rows: Tensor, shares: Tensor) -> Tensor:
        """Return the sums [B, width] of the table's `rows` [B, K], weighted by `shares` [B, K]."""
        total = (shares.unsqueeze(1) @ self.rows(rows)).squeeze(1)
        return nn.functional.pad(total, (1, 0)) if self.is_difference else total

    def log_odds(self, rows: Tensor) -> Tensor:
        """Return each row's log-odds for the second of two classes."""
        return self.rows(rows).squeeze(-1)


class PrunedEmbedding(nn.Module):
    """This embedding stores only the `kept` rows. Other ids get the mean of the dropped rows."""

    rest: Tensor

    def __init__(self, table: nn.Embedding, kept: Tensor) -> None:
        super().__init__()
        weight, self.num_embeddings = table.weight.detach(), table.num_embeddings
        self.index = KeyIndex(kept)
        self.rows = WeightTable(weight[kept][self.index.order], quantised=True)
        others = max(1, len(weight) - len(kept))
        self.register_buffer("rest", (weight.sum(dim=0) - weight[kept].sum(dim=0)) / others)

    def forward(self, ids: Tensor) -> Tensor:
        rows, known = self.index(ids)
        return self.rest + known.unsqueeze(-1).float() * (self.rows(rows) - self.rest)


class QuantisedLinear(nn.Module):
    """This linear layer stores its weights in 8 bits.

    It is smaller only on disk, since onnxruntime restores the float weights when it loads the
    graph.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.rows, self.bias = WeightTable(layer.weight.detach(), quantised=True), layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.rows(), self.bias)


def portable_copy(
    model: nn.Module, task: LabelledTask, kept: Mapping[str, Tensor] | None = None
) -> nn.Module:
    """Return a copy of the model whose tables ONNX can express.

    Without `kept`, the copy gives the same answers. `kept` names the rows to keep of each table, by
    the table's module name. The other rows are then dropped, and the tables and large linear layers
    are quantised.
    """
    copied = copy.deepcopy(model)
    for name, part in model.named_modules():
        if isinstance(part, NgramTable):
            are_logits = isinstance(model.get_submodule(name.rpartition(".")[0]), NgramModel)
            for_softmax = are_logits and task.is_single_label
            table = HashedNgrams(part, kept[name] if kept else None, for_softmax)
            copied.set_submodule(name, table)
        elif kept and isinstance(part, nn.Embedding) and name in kept:
            copied.set_submodule(name, PrunedEmbedding(part, kept[name]))
        elif isinstance(part, nn.Embedding) and name.endswith("embedding.tokens"):
            copied.set_submodule(name, WeightTable(part.weight, quantised=False))
        elif kept and isinstance(part, nn.Linear) and part.weight.numel() >= LARGE_LAYER:
            copied.set_submodule(name, QuantisedLinear(part))
    return copied.eval()
