"""This module runs a model on many texts without gradients, in batches of similar length."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab import metrics
from sentilab.data.batches import pad
from sentilab.data.tokens import SCORING_TOKENS, Examples, TokenRows, batches_by_length
from sentilab.training.state import Metrics
from sentilab.utils.devices import is_out_of_memory, to_device
from sentilab.utils.progress import progress_bar
from sentilab.utils.threads import parallel_map

GPU_TOKENS = 16 * SCORING_TOKENS  # A batch on a GPU holds about this many tokens.
VERY_LONG = 4096  # Texts with more tokens than this are not scored in parallel, to save memory.
Forward = Callable[[Tensor, Tensor], Tensor]  # It maps ids [B, L] and lengths [B] to B rows.


def compute_logits(
    model: nn.Module,
    rows: TokenRows,
    description: str | None = None,
    forward: Forward | None = None,
    bf16: bool = False,
) -> np.ndarray:
    """Return the model's logits [rows, classes], in the order of the rows.

    A `description` labels a progress bar. `forward` is called in place of the model's
    `fast_logits`, to compute something other than logits.
    """
    model.eval()
    device = next(chain(model.parameters(), model.buffers())).device
    on_cpu = device.type == "cpu"
    tokens = getattr(model, "scoring_tokens", SCORING_TOKENS)
    forward = forward or cast(Forward, model.fast_logits)
    batches = list(batches_by_length(rows, tokens if on_cpu else GPU_TOKENS))

    @torch.no_grad()
    def score(indices: list[int]) -> Tensor:
        ids, lengths = pad([rows[index] for index in indices])
        with torch.autocast(device.type, torch.bfloat16) if bf16 else nullcontext():
            return forward(to_device(ids, device), lengths).float()

    def score_within_memory(indices: list[int]) -> Tensor:
        try:
            return score(indices)
        except RuntimeError as error:
            if len(indices) == 1 or not is_out_of_memory(error):
                raise
        half = len(indices) // 2  # Outside the except block, the failed batch's memory is free.
        return torch.cat([score_within_memory(indices[:half]), score_within_memory(indices[half:])])

    # The batches come longest first. A CPU scores all but the very long ones in parallel.
    serial = sum(len(rows[batch[0]]) > VERY_LONG for batch in batches) if on_cpu else len(batches)
    logits = chain(
        map(score_within_memory, batches[:serial]),
        parallel_map(score_within_memory, batches[serial:]),
    )
    if description:
        logits = progress_bar(description, len(batches), "batch", iterable=logits)
    return torch.cat(list(logits)).cpu().numpy()[np.argsort(np.concatenate(batches))]


def score_classifier(model: nn.Module, examples: Examples) -> Metrics:
    """Return a classifier's validation loss, accuracy and macro-F1 on the examples."""
    probabilities = metrics.softmax(compute_logits(model, examples.tokens, "val"))
    return metrics.scores("val", probabilities, examples.targets)


@dataclass(frozen=True)
class Validation:
    """A Validation scores a model on fixed rows. Pass it to `Trainer.fit` as `evaluate`."""

    rows: Examples
    score: Callable[[nn.Module, Examples], Metrics] = score_classifier

    def __call__(self, model: nn.Module) -> Metrics:
        return self.score(model, self.rows) if self.rows else {}
