"""This module compresses tensors that have few distinct values, without loss.

Two kinds of tensor are packed. A rounded weight table holds small whole multiples of one unit, and
most of them are 0. A sorted list of n-gram keys is the running sum of small gaps. In both cases the
small integers are compressed with zlib.
"""

import json
import zlib

import numpy as np
import torch
from torch import Tensor

MIN_PACKED_ELEMENTS = 4096  # A tensor with fewer elements is not worth packing.
SUFFIX = ".packed"


def as_multiples(tensor: Tensor) -> tuple[Tensor, float] | None:
    """Return `(integers, unit)` such that `integers * unit` equals the tensor exactly.

    The integers have at most 16 bits, and the unit is a power of two. The result is None if there
    are no such integers, or if the tensor is small or not float32.
    """
    if tensor.dtype != torch.float32 or tensor.numel() < MIN_PACKED_ELEMENTS:
        return None
    unit = 2.0 ** (int(torch.frexp(tensor.abs().max()).exponent) - 15)
    integers = (tensor / unit).to(torch.int16)
    if not torch.equal(integers * unit, tensor):
        return None
    bits = int(np.bitwise_or.reduce(integers.numpy(), axis=None))
    # This is the greatest power of two that divides all the integers.
    common = max(1, bits & -bits)
    integers //= common
    return integers.to(torch.int8 if integers.abs().max() < 128 else torch.int16), unit * common


def pack_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors by name, with those that compress well replaced by their packed bytes.

    A packed tensor's name ends in ".packed". Its bytes are a JSON header line, followed by the
    compressed integers.
    """
    stored = {}
    for name, tensor in tensors.items():
        if multiples := as_multiples(tensor):
            integers, unit = multiples
            stored[name + SUFFIX] = _deflate(integers.numpy(), unit)
        elif (
            tensor.dtype == torch.int64 and tensor.ndim == 1 and len(tensor) >= MIN_PACKED_ELEMENTS
        ):
            stored[name + SUFFIX] = _deflate(np.diff(tensor.numpy(), prepend=0), None)
        else:
            stored[name] = tensor
    return stored


def unpack_tensors(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the original tensors from a dictionary in which some may be packed."""
    return {
        name.removesuffix(SUFFIX): _inflate(tensor) if name.endswith(SUFFIX) else tensor
        for name, tensor in stored.items()
    }


def _deflate(integers: np.ndarray, unit: float | None) -> Tensor:
    """Return integers as a uint8 tensor that holds a JSON header and the compressed bytes.

    The integers are multiples of `unit`. If `unit` is None, they are the gaps between sorted keys.
    """
    header = {"type": integers.dtype.str, "shape": integers.shape, "step": unit}
    # Store every integer's first byte, then every second byte, and so on. The high bytes of small
    # integers are then long repeats, which suit run-length encoding.
    planes = integers.reshape(-1, 1).view(np.uint8).T.tobytes()
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    content = f"{json.dumps(header)}\n".encode() + compressor.compress(planes) + compressor.flush()
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _inflate(stored: Tensor) -> Tensor:
    """Return the original tensor from its packed bytes."""
    line, _, content = stored.numpy().tobytes().partition(b"\n")
    header = json.loads(line)
    dtype = np.dtype(header["type"])
    planes = np.frombuffer(zlib.decompress(content), dtype=np.uint8).reshape(dtype.itemsize, -1)
    integers = np.stack(list(planes), axis=1).view(dtype).reshape(header["shape"])
    if header["step"] is None:
        return torch.from_numpy(integers.cumsum())
    return torch.from_numpy(np.multiply(integers, header["step"], dtype=np.float32))
