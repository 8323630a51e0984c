"""PyTorch's fused kernel computes the same attention as the formula, but in less memory.

The formula in attention.py stores a score for every pair of tokens, and the fused kernel does not.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from sentilab.config import ModelConfig
from sentilab.errors import UserError
from sentilab.utils.devices import memory_of

BYTES_PER_PAIR = 8  # Each head holds a score and a weight for a pair of tokens, both in float32.
ALWAYS_FITS = 2**28  # Below this many bytes, the size of the memory is not looked up.


def fused_attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_rate: float = 0.0,
    causal: bool = False,
) -> Tensor:
    """Compute attention as `attention.attend` does, but with PyTorch's fused kernel."""
    if q.is_cpu and q.dtype == torch.bfloat16:  # On a CPU, this kernel is slow in bf16.
        mask = None if mask is None else mask.float()
        with torch.autocast("cpu", enabled=False):
            mixed = fused_attend(q.float(), k.float(), v.float(), mask, dropout_rate, causal)
        return mixed.bfloat16()
    with _avoid_cudnn() if q.is_cuda else nullcontext():
        return scaled_dot_product_attention(q, k, v, mask, dropout_rate, causal)


@contextmanager
def _avoid_cudnn() -> Iterator[None]:
    """Keep PyTorch from using cuDNN's attention kernel within the `with` block.

    On an H100 or later, PyTorch prefers that kernel. cuDNN builds a plan for each new shape, which
    is slow, and batches of text have a new length at almost every step.
    """
    cuda = torch.backends.cuda
    # The switch belongs to the whole process, so only a thread that finds it on may touch it. If a
    # program has turned the fallback kernel off, cuDNN's may be the only one left.
    if not (cuda.cudnn_sdp_enabled() and cuda.math_sdp_enabled()):
        yield
        return
    try:
        cuda.enable_cudnn_sdp(False)
        yield
    finally:
        cuda.enable_cudnn_sdp(True)


def holds_all_scores(config: ModelConfig) -> bool:
    """Return whether a model writes out a score for every pair of a text's tokens."""
    attends = config.mixer in ("attention", "hybrid") and not config.is_linear
    return attends and config.attention == "written" and config.window == 0


def fused_overrides(config: ModelConfig) -> str:
    """Return the overrides that would stop a model from holding all its attention scores."""
    overrides = ["model.attention=fused"]
    if config.attention_dropout:  # With dropout, the fused kernel writes the scores out too.
        overrides.append("model.attention_dropout=0")
    if config.positions == "relative":  # Relative positions add a bias to every score.
        overrides.append("model.positions=rotary")
    return " ".join(overrides)


def check_scores_fit(config: ModelConfig, length: int, device: torch.device) -> None:
    """Refuse a text of `length` tokens if its attention scores alone would exceed the memory."""
    needed = BYTES_PER_PAIR * config.num_heads * length**2
    if holds_all_scores(config) and needed > ALWAYS_FITS and needed > memory_of(device):
        raise UserError(
            f"With model.attention=written, the attention scores of a text of {length:,} tokens "
            f"take {needed / 1e9:,.1f} GB, and the device has {memory_of(device) / 1e9:,.1f} GB. "
            f"Train with {fused_overrides(config)}, or with a lower data.max_length."
        )
