"""This module gives each process its share of the rows, to train on or to score."""

import numpy as np
from torch import nn

from sentilab.data.batches import Batch
from sentilab.data.tokens import TokenRows
from sentilab.parallel import collectives
from sentilab.training.scoring import Forward, compute_logits


def shard_batch(batch: Batch) -> Batch:
    """Return this process's share of the batch, which may be empty.

    An objective sums its loss over these rows, and divides by the size of the whole batch.
    The process is also reseeded, so that its dropout masks differ from those of other processes.
    """
    collectives.seed_by_rank()
    share = collectives.shard()
    return Batch(batch.ids[share], batch.lengths[share], batch.targets[share])


def share_size(rows: int) -> int:
    """Return how many of the first `rows` rows of a batch go to this process."""
    return len(range(rows)[collectives.shard()])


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
