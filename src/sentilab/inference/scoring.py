"""Logits for many token rows."""

from contextlib import nullcontext
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import pad
from sentilab.data.tokens import SCORING_TOKENS, TokenRows, batches_by_length
from sentilab.utils.progress import progress_bar
from sentilab.utils.threads import one_for_each_core


def compute_logits(
    model: nn.Module, rows: TokenRows, description: str | None = None, bf16: bool = False
) -> np.ndarray:
    """[rows, classes], in the order given. A description shows a bar."""
    model.eval()
    device = next(chain(model.parameters(), model.buffers())).device
    on_cpu = device.type == "cpu"
    batches = list(batches_by_length(rows, SCORING_TOKENS * (1 if on_cpu else 16)))

    @torch.no_grad()
    def score(indices: list[int]) -> Tensor:
        ids, lengths = pad([rows[index] for index in indices])
        with torch.autocast(device.type, torch.bfloat16) if bf16 else nullcontext():
            return model(ids.to(device, non_blocking=device.type == "cuda"), lengths).float()

    logits = one_for_each_core(score, batches) if on_cpu else map(score, batches)
    if description:
        logits = progress_bar(description, len(batches), "batch", iterable=logits)
    return torch.cat(list(logits)).cpu().numpy()[np.argsort(np.concatenate(batches))]
