"""This module chooses the device that a model runs on, and the precision of its arithmetic."""

import logging
import re
import shutil
from contextlib import AbstractContextManager
from functools import cache

import torch
from torch import Tensor

from sentilab.errors import UserError
from sentilab.utils.memory import memory_limit

log = logging.getLogger(__name__)
MPS_OFFER = (
    "Using the CPU, since Apple's GPU is untested. To opt in, set trainer.device=mps or "
    "--device mps. `sentilab check-device mps` tries it out."
)
NO_CUDA_BUILD = (
    "This machine has an NVIDIA driver, but its PyTorch was built without CUDA, as pip's default "
    "for Windows is. To use the GPU, reinstall torch as https://pytorch.org/get-started shows."
)
# These match torch's messages for MPS and for the CPU, where it raises a plain RuntimeError.
NO_MEMORY = re.compile("out of memory|Invalid buffer size|can't allocate memory|not enough memory")


def choose_device(name: str) -> torch.device:
    """Return the device called `name`, or raise UserError if this machine cannot use it.

    "auto" chooses a CUDA GPU if one works, and otherwise the CPU.
    """
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        if present["mps"]:
            _log_once(logging.INFO, MPS_OFFER)
        if not present["cuda"] and _needs_cuda_build():
            _log_once(logging.WARNING, f"Using the CPU. {NO_CUDA_BUILD}")
        if present["cuda"] and (fault := _cuda_fault()):
            _log_once(logging.WARNING, f"Using the CPU. {fault}")
            return torch.device("cpu")
        return torch.device("cuda" if present["cuda"] else "cpu")
    if not present[name]:
        remedy = f"{NO_CUDA_BUILD} Or use" if name == "cuda" and _needs_cuda_build() else "Use"
        raise UserError(
            f"PyTorch finds no {name} device here. {remedy} trainer.device=auto or cpu."
        )
    if name == "cuda" and (fault := _cuda_fault()):
        raise UserError(f"{fault} Or use trainer.device=auto or cpu.")
    return torch.device(name)


def _needs_cuda_build() -> bool:
    """Return whether NVIDIA's driver is installed, while this build of PyTorch cannot use it."""
    return not torch.backends.cuda.is_built() and shutil.which("nvidia-smi") is not None


@cache
def _cuda_fault() -> str | None:
    """Return a message that says why the CUDA GPU cannot be used, or None if it works.

    PyTorch reports a GPU as available even if it is too old for this build, so this function tries
    one operation.
    """
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return (
            f"PyTorch {torch.__version__} cannot run on this GPU ({cause}). "
            "An older GPU needs a build of PyTorch for an older CUDA."
        )
    return None


@cache
def _log_once(level: int, message: str) -> None:
    log.log(level, "%s", message)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return the tensor on `device`, without waiting for a GPU to finish its queued work.

    A plain copy to a GPU blocks until that work is done. A copy from pinned memory does not.
    """
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def memory_of(device: torch.device) -> int:
    """Return the total bytes of memory on a device. Apple's GPU shares the host's memory."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return memory_limit()


def is_out_of_memory(error: Exception) -> bool:
    """Return whether an error says that the CPU or a GPU has run out of memory."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and NO_MEMORY.search(str(error)) is not None


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Return whether training on this device uses bf16 mixed precision.

    "auto" uses bf16 only on a CUDA GPU that supports it. "native" also uses it on a CPU that has
    bf16 instructions.
    """
    if precision in ("fp32", "bf16"):
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return precision == "native" and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def preserve_random_state() -> AbstractContextManager[None]:
    """Return a context manager that restores the state of torch's random generators on exit."""
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    return torch.random.fork_rng(range(gpus), device_type="cuda")
