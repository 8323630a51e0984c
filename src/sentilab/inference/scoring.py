"""Logits for many token rows."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import SCORING_TOKENS, batches_by_length, pad
from sentilab.data.tokens import TokenRows
from sentilab.utils.progress import progress_bar


def compute_logits(model: nn.Module, rows: TokenRows, description: str | None = None) -> np.ndarray:
    """[rows, classes], in the order given and always in float32. A description shows a bar."""
    model.eval()
    device = next(model.parameters()).device
    on_cpu = device.type == "cpu"
    batches = list(batches_by_length(rows, SCORING_TOKENS * (1 if on_cpu else 16)))

    @torch.no_grad()
    def score(indices: list[int]) -> Tensor:
        ids, lengths = pad([rows[index] for index in indices])
        return model(ids.to(device, non_blocking=True), lengths)

    many = on_cpu and 1 < torch.get_num_threads() <= len(batches)
    logits = _a_batch_for_each_core(score, batches) if many else map(score, batches)
    if description:
        logits = progress_bar(description, len(batches), "batch", iterable=logits)
    return torch.cat(list(logits)).cpu().numpy()[np.argsort(np.concatenate(batches))]


def _a_batch_for_each_core(
    score: Callable[[list[int]], Tensor], batches: list[list[int]]
) -> Iterator[Tensor]:
    """Far quicker than sharing each small operation out between the cores."""
    with ThreadPoolExecutor(torch.get_num_threads(), initializer=_use_one_core) as pool:
        yield from pool.map(score, batches)


def _use_one_core() -> None:
    """For this thread alone, where torch.set_num_threads would reach the whole program."""
    torch.get_num_threads()  # torch sets a thread's count when it is first asked
    _openmp().limit(limits=1)


@cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
