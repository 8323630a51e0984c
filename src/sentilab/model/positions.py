"""Ways to tell the model where a token stands."""

import torch
from torch import Tensor, nn

MAX_DISTANCE = 32


def angles(positions: Tensor, width: int) -> Tensor:
    """pos / 10000^(2i / width) for each pair i of dimensions: [...] -> [..., width / 2]."""
    exponents = torch.arange(0, width, 2, device=positions.device) / width
    return positions.unsqueeze(-1) * 10_000.0**-exponents


def sinusoidal_table(length: int, width: int) -> Tensor:
    """PE[pos, 2i] = sin(angle), PE[pos, 2i + 1] = cos(angle)."""
    angle = angles(torch.arange(length), width)
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width]


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    """RoPE: turn the two halves of each head, so that q.k depends on distance alone.

    x is [..., H, head width] and positions is [...].
    """
    angle = angles(positions, x.shape[-1]).unsqueeze(-2)
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class DistanceBias(nn.Module):
    """A learned score for each head and each distance from query to key."""

    def __init__(self, num_heads: int) -> None:
        super().__init__()
        # Heads start out near-sighted, each half as much as the one before.
        slopes = 0.5 ** torch.arange(num_heads).unsqueeze(1)
        self.scores = nn.Parameter(-slopes * torch.arange(-MAX_DISTANCE, MAX_DISTANCE + 1).abs())

    def forward(self, length: int) -> Tensor:
        index = torch.arange(length, device=self.scores.device)
        distance = (index - index.unsqueeze(1)).clamp(-MAX_DISTANCE, MAX_DISTANCE)
        scores = self.scores.index_select(1, distance.flatten() + MAX_DISTANCE)
        return scores.view(-1, length, length)  # [H, L, L]
