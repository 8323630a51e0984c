"""This module implements dropout with masks that are cheap to draw on a CPU."""

import torch
from torch import Tensor, nn

LEVELS = 2**16


def dropout_mask(count: int, p: float, dtype: torch.dtype) -> Tensor:
    """Return `count` random values, each of which is 0 with probability p, or else 1 / (1 - p).

    The probability is exact to within 1/65,536.
    """
    # One 64-bit draw decides four elements, whereas F.dropout spends a draw on each.
    bits = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    # Comparing in place gives integers of 0 and 1, which torch handles faster than booleans.
    kept = bits.view(torch.int16)[:count].ge_(int(p * LEVELS) - LEVELS // 2)
    return kept.to(dtype).mul_(1 / (1 - p))


def dropout(x: Tensor, p: float) -> Tensor:
    """Set each element of x to 0 with probability p, and scale the others by 1 / (1 - p)."""
    if p == 0:
        return x
    if x.device.type != "cpu":
        return nn.functional.dropout(x, p)
    return x * dropout_mask(x.numel(), p, x.dtype).view(x.shape)


class Dropout(nn.Module):
    """This layer does what nn.Dropout does, but draws its masks more quickly on a CPU."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p) if self.training else x
