"""This module computes cross_entropy(x @ head.T, answers) without holding all the logits at once.

The logits are the largest tensor in a language model, so they are computed in slices of rows. A
slice fits in the CPU's cache. Its gradient, softmax(logits) - one_hot(answers), is computed
straight away, so the slice need not be kept for the backward pass.
"""

from typing import Any

import torch
from torch import Tensor, nn

CPU_ROWS, GPU_ROWS = 512, 8192  # A slice has this many rows.


def head_loss(x: Tensor, head: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
    """Return the summed cross-entropy of M guesses, and the number of right guesses.

    x [M, D] holds the hidden states, `head` [V, D] the output weights, and `answers` [M] the right
    tokens.
    """
    if torch.is_autocast_enabled(x.device.type):
        x = x.bfloat16()
    return _HeadLoss.apply(x, head, answers, torch.is_grad_enabled())


class _HeadLoss(torch.autograd.Function):
    """This function computes its gradients in the forward pass. The backward pass scales them."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, head: Tensor, answers: Tensor, needs_gradients: bool
    ) -> tuple[Tensor, Tensor]:
        size, table = CPU_ROWS if x.is_cpu else GPU_ROWS, head.to(x.dtype)
        x_gradient, head_gradient = torch.empty_like(x), torch.zeros_like(head)
        loss, hits = head.new_zeros(()), head.new_zeros(())
        for start in range(0, len(x), size):
            rows, right = x[start : start + size], answers[start : start + size, None]
            count = len(rows)
            # Padding to a multiple of 64 rows lets bf16 kernels be reused. Zero rows add nothing.
            if x.is_cpu:
                rows = nn.functional.pad(rows, (0, 0, 0, -count % 64))
            probabilities = (rows @ table.T).softmax(dim=1)
            chance = probabilities[:count].gather(1, right)
            loss -= chance.float().clamp(min=torch.finfo().tiny).log().sum()
            hits += (chance == probabilities[:count].amax(dim=1, keepdim=True)).sum()
            if needs_gradients:
                errors = probabilities
                errors.scatter_(1, right, chance - 1)
                x_gradient[start : start + size] = (errors @ table)[:count]
                head_gradient += errors.T @ rows
        context.save_for_backward(x_gradient, head_gradient)
        context.mark_non_differentiable(hits)
        return loss, hits

    @staticmethod
    def backward(context: Any, scale: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        x_gradient, head_gradient = context.saved_tensors
        return x_gradient * scale, head_gradient * scale, None, None
