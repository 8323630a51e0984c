"""Where and in what precision the arithmetic runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from sentilab.errors import UserError


def choose_device(name: str) -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        return torch.device(next(kind for kind in present if present[kind]))
    if not present[name]:
        raise UserError(f"PyTorch finds no {name} device here. Use trainer.device=auto or cpu.")
    return torch.device(name)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """`auto` mixes precision on CUDA alone; `native` also on a CPU with bf16 instructions."""
    if precision in ("fp32", "bf16"):
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return precision == "native" and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    from threadpoolctl import threadpool_limits

    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):  # NumPy's and SciPy's
            yield
    finally:
        torch.set_num_threads(previous)


def own_generators() -> AbstractContextManager[None]:
    """After the block, torch's random generators are as they were before it."""
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    return torch.random.fork_rng(range(gpus), device_type="cuda")
