"""Position encodings tell the model where each token is in its text."""

import torch
from torch import Tensor, nn

MAX_DISTANCE = 32
BASE = 10_000.0


def angles(positions: Tensor, width: int, base: float = BASE) -> Tensor:
    """Return the angles pos / base^(2i / width), for each position and each pair i of dimensions.

    `positions` is [...], and the result is [..., width / 2].
    """
    exponents = torch.arange(0, width, 2, device=positions.device) / width
    return positions.unsqueeze(-1) * base**-exponents


def sinusoidal_table(length: int, width: int) -> Tensor:
    """Return the fixed position vectors [length, width] of Vaswani et al. (2017).

    PE[pos, 2i] = sin(angle) and PE[pos, 2i + 1] = cos(angle), where angle = pos / BASE^(2i /
    width).
    """
    angle = angles(torch.arange(length), width)
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width]


def rotate(x: Tensor, positions: Tensor, base: float = BASE) -> Tensor:
    """Apply rotary position embeddings (RoPE) to queries or keys x [..., H, d_k].

    Dimension i of a head's first half pairs with dimension i of its second half. Each pair is
    rotated by an angle that grows with the token's position, given in `positions` [...]. The dot
    product of a query and a key then depends on their positions only through their distance.
    """
    angle = angles(positions, x.shape[-1], base).unsqueeze(-2)
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class DistanceBias(nn.Module):
    """This layer learns a bias on attention scores, for each head and each distance to a key."""

    def __init__(self, num_heads: int) -> None:
        super().__init__()
        # Heads start by preferring nearby keys. Each head's slope is half of the previous head's.
        slopes = 0.5 ** torch.arange(num_heads).unsqueeze(1)
        self.scores = nn.Parameter(-slopes * torch.arange(-MAX_DISTANCE, MAX_DISTANCE + 1).abs())

    def forward(self, distances: Tensor) -> Tensor:
        """Return the bias [H, L, L] for distances [L, L], which are clipped at MAX_DISTANCE."""
        columns = distances.clamp(-MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE
        return self.scores.index_select(1, columns.flatten()).view(-1, *distances.shape)
