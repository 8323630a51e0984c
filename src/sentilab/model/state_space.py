"""A selective state-space layer, as in Mamba-2 (Dao and Gu 2024). Each head keeps a state:

    h_t = a_t h_(t-1) + B_t (dt_t x_t)^T,  with the decay a_t = exp(-dt_t A)
    y_t = C_t h_t

It is selective because B_t, C_t and the step dt_t come from the token, which so chooses what is
written, read and forgotten. The state is [N, d_k] however long the text, so time is linear in L.
"""

import math

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.layouts import Cached, Layout, as_layout
from sentilab.model.norms import build_norm

CHUNK, KERNEL = 32, 3
OPEN_GATE = 1.5  # silu(1.5) = 1.2
State = tuple[Tensor, Tensor]  # h, and the last tokens that the convolution has seen


def recurrent_scan(x: Tensor, log_a: Tensor, b: Tensor, c: Tensor, h: Tensor) -> State:
    """The definition. x [B, H, L, d_k], log_a [B, H, L], b and c [B, 1, L, N], h [B, H, N, d_k]"""
    y = []
    for t in range(x.shape[2]):
        h = log_a[:, :, t, None, None].exp() * h + b[:, :, t, :, None] * x[:, :, t, None, :]
        y.append(c[:, :, t, None, :] @ h)
    return torch.cat(y, dim=2), h


def as_attention(x: Tensor, log_a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """The recurrence from h = 0, unrolled: y_t = sum over s <= t of a_(s+1)...a_t (C_t B_s) x_s."""
    decayed = log_a.cumsum(dim=-1)
    decays = (decayed.unsqueeze(-1) - decayed.unsqueeze(-2)).clamp(-30, 0).exp()  # no denormals
    return (decays * (c @ b.transpose(-2, -1)).tril()) @ x


def chunked_scan(x: Tensor, log_a: Tensor, b: Tensor, c: Tensor, h: Tensor) -> State:
    """The same numbers by matrix products: attention in each chunk, the recurrence between them."""
    length = x.shape[2]
    size = min(CHUNK, length)
    x, log_a, b, c = (
        nn.functional.pad(part, (0, 0, 0, -length % size)).unflatten(2, (-1, size))
        for part in (x, log_a.unsqueeze(-1), b, c)
    )  # [B, H, chunks, size, *]
    decayed = log_a.cumsum(dim=3)  # since the chunk's start
    whole = decayed[:, :, :, -1:]
    written = b.transpose(3, 4) @ (x * (whole - decayed).clamp(min=-30).exp())
    starts = []
    for decay, new in zip(whole.exp().unbind(2), written.unbind(2), strict=True):
        starts.append(h)
        h = decay * h + new
    earlier = (c @ torch.stack(starts, dim=2)) * decayed.clamp(min=-30).exp()
    return (earlier + as_attention(x, log_a.squeeze(-1), b, c)).flatten(2, 3)[:, :, :length], h


class StateSpace(nn.Module):
    """output = W_O norm((y + x) * silu(z)). In an encoder, y also has a scan from the right."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, heads, self.directions = config.d_model, config.num_heads, 1 if config.causal else 2
        self.sizes = [config.state_size, config.state_size, heads]  # B, C and dt
        self.input = nn.Linear(width, 2 * width)  # x and z
        self.kernel = nn.Parameter(torch.randn(KERNEL, width) / math.sqrt(KERNEL))
        self.select = nn.Linear(width, self.directions * sum(self.sizes))
        # The first head starts out forgetting within a token, and the last within a hundred.
        self.log_rate = nn.Parameter(torch.linspace(0, -math.log(100), heads))  # log A
        self.norm = build_norm(config)
        self.output = nn.Linear(width, width)
        self.scan = chunked_scan
        # With C B near 1 and the gate open, the layer starts as a moving average. From random
        # signs it learns much more slowly.
        with torch.no_grad():
            size = config.state_size
            self.select.bias.view(self.directions, -1)[:, : 2 * size] = 1 / math.sqrt(size)
            self.input.bias[width:] = OPEN_GATE

    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        """x [B, L, D] -> [B, L, D]"""
        states = layout.cache.layers if isinstance(layout, Cached) else {}
        y, states[self] = self.continued(x, as_layout(layout).real, states.get(self))
        return y

    def continued(self, x: Tensor, mask: Tensor, state: State | None) -> tuple[Tensor, State]:
        """In a decoder, `state` stands for all the tokens before these."""
        length, real = x.shape[1], mask.unsqueeze(-1).float()
        x, z = self.input(x).chunk(2, dim=-1)
        # A short convolution first lets each token see its neighbours, or those before it.
        margins = (KERNEL - 1, 0) if self.directions == 1 else (KERNEL // 2, KERNEL // 2)
        seen = nn.functional.pad(x * real, (0, 0, *margins))
        seen = torch.cat([state[1], x * real], dim=1) if state else seen
        x = nn.functional.silu(sum(seen[:, i : i + length] * self.kernel[i] for i in range(KERNEL)))  # type: ignore[arg-type]

        selections = self.select(x).float().chunk(self.directions, dim=-1)
        y, h = self._one_way(x, selections[0], real, state[0] if state else None)
        if self.directions == 2:
            y = y + self._one_way(x.flip(1), selections[1].flip(1), real.flip(1), None)[0].flip(1)
        return self.output(self.norm((y + x) * nn.functional.silu(z))), (h, seen[:, 1 - KERNEL :])

    def _one_way(self, x: Tensor, selection: Tensor, real: Tensor, h: Tensor | None) -> State:
        b, c, dt = selection.split(self.sizes, dim=-1)
        dt = (nn.functional.softplus(dt) * real).transpose(1, 2)  # at 0, padding changes nothing
        x = x.unflatten(-1, (dt.shape[1], -1)).transpose(1, 2) * dt.unsqueeze(-1)
        h = x.new_zeros(*x.shape[:2], b.shape[-1], x.shape[-1]) if h is None else h
        with torch.autocast(x.device.type, enabled=False):  # decays need all of their digits
            y, h = self.scan(x, -dt * self.log_rate.exp()[:, None], b[:, None], c[:, None], h)
        return y.transpose(1, 2).flatten(2), h
