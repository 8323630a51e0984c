"""Logits for many token rows."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.data.tokens import SCORING_TOKENS, TokenRows, batches_by_length
from sentilab.utils.devices import to_device
from sentilab.utils.progress import progress_bar
from sentilab.utils.threads import one_for_each_core

LINEAR_TOKENS, GPU_TOKENS = 4 * SCORING_TOKENS, 16 * SCORING_TOKENS  # in a batch
Forward = Callable[[Tensor, Tensor], Tensor]  # ids [B, L] and lengths [B] -> [B, any]


def compute_logits(
    model: nn.Module,
    rows: TokenRows,
    description: str | None = None,
    forward: Forward | None = None,
    bf16: bool = False,
) -> np.ndarray:
    """[rows, classes], in the order given. A description shows a bar.

    `forward` stands in for the model's own, to get something other than its logits.
    """
    model.eval()
    device = next(chain(model.parameters(), model.buffers())).device
    on_cpu = device.type == "cpu"
    tokens = LINEAR_TOKENS if getattr(model, "is_mostly_linear", False) else SCORING_TOKENS
    batches = list(batches_by_length(rows, tokens if on_cpu else GPU_TOKENS))

    @torch.no_grad()
    def score(indices: list[int]) -> Tensor:
        ids, lengths = pad([rows[index] for index in indices])
        with torch.autocast(device.type, torch.bfloat16) if bf16 else nullcontext():
            return (forward or model)(to_device(ids, device), lengths).float()

    def score_within_memory(indices: list[int]) -> Tensor:
        try:
            return score(indices)
        except torch.OutOfMemoryError:
            if len(indices) == 1:
                raise
        half = len(indices) // 2  # out here, the error has let go of the failed batch's tensors
        return torch.cat([score_within_memory(indices[:half]), score_within_memory(indices[half:])])

    logits = (one_for_each_core if on_cpu else map)(score_within_memory, batches)
    if description:
        logits = progress_bar(description, len(batches), "batch", iterable=logits)
    return torch.cat(list(logits)).cpu().numpy()[np.argsort(np.concatenate(batches))]
