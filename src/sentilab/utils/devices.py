"""Where and in what precision the arithmetic runs."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch

from sentilab.errors import UserError

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        if present["mps"]:
            _offer_mps()
        return torch.device("cuda" if present["cuda"] else "cpu")
    if not present[name]:
        raise UserError(f"PyTorch finds no {name} device here. Use trainer.device=auto or cpu.")
    return torch.device(name)


@cache  # said once
def _offer_mps() -> None:
    log.info(
        "Using the CPU, since Apple's GPU is untested. To opt in, set trainer.device=mps or "
        "--device mps. `sentilab check-device mps` tries it out."
    )


def memory_of(device: torch.device) -> int:
    """In bytes, used or not. Apple's GPU shares the host's."""
    import psutil

    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total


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
