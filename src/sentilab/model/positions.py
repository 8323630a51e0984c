"""Ways to tell the model where a token stands."""

import torch
from torch import Tensor, nn

MAX_DISTANCE = 32
BASE = 10_000.0


def angles(positions: Tensor, width: int, base: float = BASE) -> Tensor:
    """pos / base^(2i / width) for each pair i of dimensions: [...] -> [..., width / 2]."""
    exponents = torch.arange(0, width, 2, device=positions.device) / width
    return positions.unsqueeze(-1) * base**-exponents


def sinusoidal_table(length: int, width: int) -> Tensor:
    """PE[pos, 2i] = sin(angle), PE[pos, 2i + 1] = cos(angle)."""
    angle = angles(torch.arange(length), width)
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width]


def rotate(x: Tensor, positions: Tensor, base: float = BASE) -> Tensor:
    """RoPE: turn the two halves of each head, so that q.k depends on distance alone.

    x is [..., H, head width] and positions is [...].
    """
    angle = angles(positions, x.shape[-1], base).unsqueeze(-2)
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

    def forward(self, distances: Tensor) -> Tensor:
        """[L, L] -> [H, L, L]"""
        columns = distances.clamp(-MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE
        return self.scores.index_select(1, columns.flatten()).view(-1, *distances.shape)
