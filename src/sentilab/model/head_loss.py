"""cross_entropy(x @ head.T, answers), without ever holding all the logits.

They are the largest tensor in a language model. A slice of them fits the CPU's cache, and its
gradient is known at once: softmax(logits) - one_hot(answers).
"""

from typing import Any

import torch
from torch import Tensor, nn

CPU_ROWS, GPU_ROWS = 512, 8192  # in a slice


def head_loss(x: Tensor, head: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
    """x [M, D], head [V, D] and answers [M] -> the summed loss, and how many guesses were right."""
    if torch.is_autocast_enabled(x.device.type):
        x = x.bfloat16()
    return _HeadLoss.apply(x, head, answers, torch.is_grad_enabled())


class _HeadLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, head: Tensor, answers: Tensor, learning: bool
    ) -> tuple[Tensor, Tensor]:
        size, table = CPU_ROWS if x.is_cpu else GPU_ROWS, head.to(x.dtype)
        x_gradient, head_gradient = torch.empty_like(x), torch.zeros_like(head)
        loss, hits = head.new_zeros(()), head.new_zeros(())
        for start in range(0, len(x), size):
            rows, right = x[start : start + size], answers[start : start + size, None]
            count = len(rows)
            if x.is_cpu:  # zero rows add nothing, and one shape lets the bf16 kernels be reused
                rows = nn.functional.pad(rows, (0, 0, 0, -count % 64))
            probabilities = (rows @ table.T).softmax(dim=1)
            chance = probabilities[:count].gather(1, right)
            loss -= chance.float().clamp(min=torch.finfo().tiny).log().sum()
            hits += (chance == probabilities[:count].amax(dim=1, keepdim=True)).sum()
            if learning:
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
