"""This module implements data parallelism, in which several processes share each batch.

Every process draws the same batch and applies the same random augmentation. Each process then
computes the loss on its share of the rows. The shares' gradients add up to the gradient that a
single process would compute.

DistributedDataParallel is not used, for two reasons. It merges sparse gradients by row, which
changes RowAdagrad's steps. It also cannot send sparse gradients between GPUs.
"""

import numpy as np
import torch
from torch import nn

from sentilab.data.batches import Batch
from sentilab.data.tokens import TokenRows
from sentilab.training import collectives
from sentilab.training.scoring import Forward, compute_logits


def shard_batch(batch: Batch) -> Batch:
    """Return this process's share of the batch, which may be empty.

    The process is also reseeded, so that its dropout masks differ from those of other processes.
    """
    collectives.seed_by_rank()
    share = collectives.shard()
    return Batch(batch.ids[share], batch.lengths[share], batch.targets[share])


def copy_weights_to_cpu(model: nn.Module) -> dict[str, torch.Tensor]:
    """Return a copy of the model's state dict on the CPU."""
    return {name: part.to("cpu", copy=True) for name, part in model.state_dict().items()}


def broadcast_weights(model: nn.Module) -> None:
    """Copy the leader's weights to every process.

    A shared seed is not enough, because it may give different weights on another processor.
    """
    if collectives.world_size() > 1:
        model.load_state_dict(collectives.broadcast(lambda: copy_weights_to_cpu(model)))


def sum_gradients(dense: list[nn.Parameter]) -> None:
    """Replace each parameter's gradient with its sum over all processes."""
    if collectives.world_size() == 1:
        return
    local = [torch.zeros_like(p) if p.grad is None else p.grad for p in dense]
    total = collectives.all_reduce(torch.cat([gradient.flatten() for gradient in local]))
    for parameter, gradient in zip(dense, total.split([p.numel() for p in dense]), strict=True):
        parameter.grad = gradient.view_as(parameter)


def distributed_logits(
    model: nn.Module,
    rows: TokenRows,
    description: str | None = None,
    forward: Forward | None = None,
) -> np.ndarray:
    """Return the logits [rows, classes] in every process, after sharing out the rows to score.

    The arguments mean the same as for `compute_logits`.
    """
    share = rows[collectives.shard()]
    parts = collectives.all_gather(
        compute_logits(model, share, description, forward) if share else None
    )
    assert parts[0] is not None
    logits = np.empty((len(rows), parts[0].shape[1]), parts[0].dtype)
    for rank, part in enumerate(parts[: len(rows)]):
        logits[rank :: len(parts)] = part
    return logits
