"""Storing tensors of few distinct values in few bytes, without loss.

A rounded table holds small whole multiples of one step, most of them 0, and sorted keys are the
running sum of small gaps. Those integers are stored byte by byte, and deflated.
"""

import json
import zlib

import numpy as np
import torch
from torch import Tensor

LARGE = 4096  # elements
SUFFIX = ".packed"


def as_multiples(tensor: Tensor) -> tuple[Tensor, float] | None:
    """Integers of at most 16 bits, and the power of two whose multiples they give the tensor."""
    if tensor.dtype != torch.float32 or tensor.numel() < LARGE:
        return None
    step = 2.0 ** (int(torch.frexp(tensor.abs().max()).exponent) - 15)
    integers = (tensor / step).to(torch.int16)
    if not torch.equal(integers * step, tensor):
        return None
    bits = int(np.bitwise_or.reduce(integers.numpy(), axis=None))
    common = max(1, bits & -bits)  # the greatest power of two that divides them all
    integers //= common
    return integers.to(torch.int8 if integers.abs().max() < 128 else torch.int16), step * common


def packed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A packed one has a line of JSON, and then the deflated bytes."""
    stored = {}
    for name, tensor in tensors.items():
        if multiples := as_multiples(tensor):
            integers, step = multiples
            stored[name + SUFFIX] = _deflated(integers.numpy(), step)
        elif tensor.dtype == torch.int64 and tensor.ndim == 1 and len(tensor) >= LARGE:
            stored[name + SUFFIX] = _deflated(np.diff(tensor.numpy(), prepend=0), None)
        else:
            stored[name] = tensor
    return stored


def unpacked(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name.removesuffix(SUFFIX): _inflated(tensor) if name.endswith(SUFFIX) else tensor
        for name, tensor in stored.items()
    }


def _deflated(integers: np.ndarray, step: float | None) -> Tensor:
    about = {"type": integers.dtype.str, "shape": integers.shape, "step": step}
    # All first bytes, then all second ones: the high bytes of small integers are long runs.
    planes = integers.reshape(-1, 1).view(np.uint8).T.tobytes()
    deflating = zlib.compressobj(strategy=zlib.Z_RLE)
    content = f"{json.dumps(about)}\n".encode() + deflating.compress(planes) + deflating.flush()
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _inflated(stored: Tensor) -> Tensor:
    line, _, content = stored.numpy().tobytes().partition(b"\n")
    about = json.loads(line)
    kind = np.dtype(about["type"])
    planes = np.frombuffer(zlib.decompress(content), dtype=np.uint8).reshape(kind.itemsize, -1)
    integers = np.stack(list(planes), axis=1).view(kind).reshape(about["shape"])
    if about["step"] is None:
        return torch.from_numpy(integers.cumsum())
    return torch.from_numpy(np.multiply(integers, about["step"], dtype=np.float32))
