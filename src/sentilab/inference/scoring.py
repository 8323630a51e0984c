"""Logits for many token rows."""

import numpy as np
import torch
from torch import nn

from sentilab.data.batches import SCORING_TOKENS, batches_by_length, pad
from sentilab.data.tokens import TokenRows
from sentilab.progress import progress_bar


@torch.no_grad()
def compute_logits(model: nn.Module, rows: TokenRows, description: str | None = None) -> np.ndarray:
    """[rows, classes], in the order given and always in float32. A description shows a bar."""
    model.eval()
    device = next(model.parameters()).device
    batches = list(batches_by_length(rows, SCORING_TOKENS * (1 if device.type == "cpu" else 16)))
    order = np.concatenate(batches)
    if description:
        batches = progress_bar(description, len(batches), "batch", iterable=batches)
    logits = []
    for indices in batches:
        ids, lengths = pad([rows[index] for index in indices])
        logits.append(model(ids.to(device, non_blocking=True), lengths))
    return torch.cat(logits).cpu().numpy()[np.argsort(order)]
