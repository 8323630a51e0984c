"""Sharing work between processes, so that several compute what one would.

Every process draws the same batch and makes the same random changes to it. Each then computes its
share of the rows' loss, and the shares' gradients add up to the batch's.

DistributedDataParallel is not used: it merges sparse gradients by row, which changes RowAdagrad's
steps, and it cannot send them between GPUs.
"""

import numpy as np
import torch
from torch import nn

from sentilab.data.batches import Batch
from sentilab.data.tokens import TokenRows
from sentilab.training import collectives
from sentilab.training.scoring import Forward, compute_logits


def own_rows(batch: Batch) -> Batch:
    """This process's share, which may be empty. Dropout from here on is its own too."""
    collectives.seed_by_rank()
    share = collectives.shard()
    return Batch(batch.ids[share], batch.lengths[share], batch.targets[share])


def weights_on_host(model: nn.Module) -> dict[str, torch.Tensor]:
    return {name: part.to("cpu", copy=True) for name, part in model.state_dict().items()}


def share_weights(model: nn.Module) -> None:
    """One seed may give other weights on another processor."""
    if collectives.world_size() > 1:
        model.load_state_dict(collectives.broadcast(lambda: weights_on_host(model)))


def sum_gradients(dense: list[nn.Parameter]) -> None:
    if collectives.world_size() == 1:
        return
    local = [torch.zeros_like(p) if p.grad is None else p.grad for p in dense]
    total = collectives.all_reduce(torch.cat([gradient.flatten() for gradient in local]))
    for parameter, gradient in zip(dense, total.split([p.numel() for p in dense]), strict=True):
        parameter.grad = gradient.view_as(parameter)


def shared_logits(
    model: nn.Module,
    rows: TokenRows,
    description: str | None = None,
    forward: Forward | None = None,
) -> np.ndarray:
    """As `compute_logits`. Each row is scored by one process, and all get every answer."""
    share = rows[collectives.shard()]
    parts = collectives.all_gather(
        compute_logits(model, share, description, forward) if share else None
    )
    assert parts[0] is not None
    logits = np.empty((len(rows), parts[0].shape[1]), parts[0].dtype)
    for rank, part in enumerate(parts[: len(rows)]):
        logits[rank :: len(parts)] = part
    return logits
