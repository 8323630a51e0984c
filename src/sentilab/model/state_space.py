"""This module is a selective state-space layer, as in Mamba-2 (Dao and Gu 2024).

Each head keeps a state h, which it updates and reads at each token t:

    h_t = a_t h_(t-1) + B_t (dt_t x_t)^T,  with the decay a_t = exp(-dt_t A)
    y_t = C_t h_t

The layer is selective because B_t, C_t and the time interval dt_t are computed from the token. The
token thus chooses what is written, read and forgotten. The state is [N, d_k] however long the text
is, so the time is linear in L. In this module, N is `model.state_size`.
"""

import math

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.layouts import Cached, Layout, as_layout
from sentilab.model.norms import build_norm

CHUNK, KERNEL = 32, 3  # These are the widths, in tokens, of a chunk and of the convolution.
OPEN_GATE = 1.5  # The gate starts with this bias, which opens it: silu(1.5) = 1.2.
State = tuple[Tensor, Tensor]  # This holds h, and the last tokens that the convolution has seen.


def recurrent_scan(x: Tensor, log_a: Tensor, b: Tensor, c: Tensor, h: Tensor) -> State:
    """Run the recurrence token by token, and return the outputs y and the last state h.

    This is the definition, which the faster scans must match. x and y are [B, H, L, d_k], log_a is
    [B, H, L], b and c are [B, 1, L, N], and h is [B, H, N, d_k].
    """
    y = []
    for t in range(x.shape[2]):
        h = log_a[:, :, t, None, None].exp() * h + b[:, :, t, :, None] * x[:, :, t, None, :]
        y.append(c[:, :, t, None, :] @ h)
    return torch.cat(y, dim=2), h


def scan_as_attention(x: Tensor, log_a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Return the recurrence's outputs from h = 0, computed in the form of causal attention.

    Unrolling the recurrence gives y_t = sum over s <= t of a_(s+1)...a_t (C_t B_s) x_s.
    """
    decayed = log_a.cumsum(dim=-1)
    # The lower limit avoids denormal numbers, which are slow.
    decays = (decayed.unsqueeze(-1) - decayed.unsqueeze(-2)).clamp(-30, 0).exp()
    return (decays * (c @ b.transpose(-2, -1)).tril()) @ x


def chunked_scan(x: Tensor, log_a: Tensor, b: Tensor, c: Tensor, h: Tensor) -> State:
    """Return the same outputs and last state as `recurrent_scan`, but with matrix products.

    Each chunk of tokens is computed in the form of attention. The recurrence runs only from one
    chunk to the next.
    """
    length = x.shape[2]
    size = min(CHUNK, length)
    # Each tensor is cut into chunks, and gets the shape [B, H, chunks, size, *].
    x, log_a, b, c = (
        nn.functional.pad(part, (0, 0, 0, -length % size)).unflatten(2, (-1, size))
        for part in (x, log_a.unsqueeze(-1), b, c)
    )
    decayed = log_a.cumsum(dim=3)  # This is the log of the decay since the chunk's start.
    whole = decayed[:, :, :, -1:]
    written = b.transpose(3, 4) @ (x * (whole - decayed).clamp(min=-30).exp())
    starts = []
    for decay, new in zip(whole.exp().unbind(2), written.unbind(2), strict=True):
        starts.append(h)
        h = decay * h + new
    earlier = (c @ torch.stack(starts, dim=2)) * decayed.clamp(min=-30).exp()
    return (earlier + scan_as_attention(x, log_a.squeeze(-1), b, c)).flatten(2, 3)[:, :, :length], h


class StateSpace(nn.Module):
    """This layer mixes tokens with a state-space scan, in place of attention.

    The output is W_O norm((y + x) * silu(z)), where y is the scan's output and z is a gate. In an
    encoder, y is the sum of a scan from the left and a scan from the right.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, heads, self.directions = config.d_model, config.num_heads, 1 if config.causal else 2
        # These are the widths of B, C and dt.
        self.sizes = [config.state_size, config.state_size, heads]
        self.input = nn.Linear(width, 2 * width)  # This layer gives x and z.
        self.kernel = nn.Parameter(torch.randn(KERNEL, width) / math.sqrt(KERNEL))
        self.select = nn.Linear(width, self.directions * sum(self.sizes))
        # The first head starts out forgetting within a token, and the last within a hundred.
        self.log_rate = nn.Parameter(torch.linspace(0, -math.log(100), heads))  # This is log A.
        self.norm = build_norm(config)
        self.output = nn.Linear(width, width)
        self.scan = chunked_scan
        # With C B near 1 and the gate open, the layer starts as a moving average. With random
        # signs instead, it learns much more slowly.
        with torch.no_grad():
            size = config.state_size
            self.select.bias.view(self.directions, -1)[:, : 2 * size] = 1 / math.sqrt(size)
            self.input.bias[width:] = OPEN_GATE

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        """Return a new vector for each token in x [B, L, D], in the same shape."""
        states = layout.cache.layers if isinstance(layout, Cached) else {}
        y, states[self] = self.mix_tokens(x, as_layout(layout).real, states.get(self))
        return y

    def mix_tokens(self, x: Tensor, mask: Tensor, state: State | None) -> tuple[Tensor, State]:
        """Return the layer's output [B, L, D], and the state after the last token.

        In a decoder, `state` summarises all the tokens before these. It is None at a text's start.
        """
        length, real = x.shape[1], mask.unsqueeze(-1).float()
        x, z = self.input(x).chunk(2, dim=-1)
        # A short convolution first lets each token see its neighbours (in a decoder, earlier ones).
        margins = (KERNEL - 1, 0) if self.directions == 1 else (KERNEL // 2, KERNEL // 2)
        seen = nn.functional.pad(x * real, (0, 0, *margins))
        seen = torch.cat([state[1], x * real], dim=1) if state else seen
        x = nn.functional.silu(sum(seen[:, i : i + length] * self.kernel[i] for i in range(KERNEL)))  # type: ignore[arg-type]

        selections = self.select(x).float().chunk(self.directions, dim=-1)
        y, h = self._scan_once(x, selections[0], real, state[0] if state else None)
        if self.directions == 2:
            y = y + self._scan_once(x.flip(1), selections[1].flip(1), real.flip(1), None)[0].flip(1)
        return self.output(self.norm((y + x) * nn.functional.silu(z))), (h, seen[:, 1 - KERNEL :])

    def _scan_once(self, x: Tensor, selection: Tensor, real: Tensor, h: Tensor | None) -> State:
        """Scan x [B, L, D] from left to right, and return the outputs and the last state h.

        `selection` holds each token's B, C and dt side by side.
        """
        b, c, dt = selection.split(self.sizes, dim=-1)
        # Padding gets dt = 0, which leaves the state unchanged.
        dt = (nn.functional.softplus(dt) * real).transpose(1, 2)
        x = x.unflatten(-1, (dt.shape[1], -1)).transpose(1, 2) * dt.unsqueeze(-1)
        h = x.new_zeros(*x.shape[:2], b.shape[-1], x.shape[-1]) if h is None else h
        # The decays need the full precision of float32.
        with torch.autocast(x.device.type, enabled=False):
            y, h = self.scan(x, -dt * self.log_rate.exp()[:, None], b[:, None], c[:, None], h)
        return y.transpose(1, 2).flatten(2), h
