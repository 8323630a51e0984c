"""A user's own class as `model.mixer`, `model.ffn` or `model.pooling`: its import, and a check.

Each is built as Class(config) and called as forward(x, mask), with x [B, L, D] and mask [B, L].
"""

import hashlib
import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import torch
from torch import Tensor, nn

from sentilab.config import Config, ModelConfig
from sentilab.errors import UserError

LONGEST, TOLERANCE = 11, 1e-3  # of the check
T = TypeVar("T")
_imported: dict[str, str] = {}  # each module's hash, as of its import


@dataclass(kw_only=True)
class BlockConfig(ModelConfig):
    """A user's mixer or feed-forward gets the model's config, with the depth of its own layer."""

    depth: int = 0  # The first layer is at depth 0.


def build_custom_block(config: ModelConfig, key: str, depth: int) -> nn.Module:
    """Build the user's class that `model.KEY` names, for the layer at this depth."""
    own_config = BlockConfig(**vars(config))
    own_config.depth = depth if config.depth_aware else 0
    return block_class(getattr(config, key))(own_config)


def block_class(name: str) -> type[nn.Module]:
    """Import a user's block by its dotted name."""
    return user_class(name, nn.Module, "torch.nn.Module")


def user_class(name: str, base: type[T], base_name: str) -> type[T]:
    """Import a class by its dotted name, and refuse it unless it derives from `base`."""
    module, _, inner = name.rpartition(".")
    found = getattr(_module(name), inner, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{name}: {module} has no class {inner} that is a {base_name}.")
    return found


def source_hashes(config: ModelConfig | Config) -> dict[str, str]:
    """Return a hash of the whole file of each user's class, which may call anything in it."""
    return {name: _hash(_module(name)) for name in config.custom_classes}


def _module(name: str) -> ModuleType:
    """From the working folder, or else from what is installed."""
    wanted, here = name.rpartition(".")[0], str(Path.cwd())
    sys.path.insert(0, here)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(wanted)
        edited = _imported.setdefault(wanted, _hash(module)) != _hash(module)
        if edited and module.__spec__:  # as between two cells of a notebook
            _imported[wanted] = _hash(importlib.reload(module))
    except Exception as error:  # the user's code may raise anything
        if isinstance(error, ModuleNotFoundError) and f"{wanted}.".startswith(f"{error.name}."):
            file = Path(*wanted.split(".")).with_suffix(".py")
            cause = f"there is no {file} in the working folder, and no such module is installed"
        else:
            cause = f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot import {name}: {cause}.") from error
    finally:
        sys.path.remove(here)
    return module


def _hash(module: ModuleType) -> str:
    """A notebook has no file. Line ends do not count, since git may change them."""
    file = Path(getattr(module, "__file__", None) or "")
    source = file.read_bytes() if file.is_file() else b""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


class Fault(Exception):
    pass


def check_custom_blocks(config: ModelConfig, max_length: int) -> None:
    """On a tiny batch, for the faults that training would not show."""
    for key, name in config.custom_blocks.items():
        block_class(name)  # A failed import has a message of its own.
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                block = build_custom_block(config, key, depth=0)
                _check(block, config, min(LONGEST, max_length), pools=key == "pooling")
        except Fault as fault:
            raise UserError(f"model.{key}={name} {fault}") from None
        except Exception as error:  # the user's code may raise anything
            raise UserError(
                f"model.{key}={name} fails with {type(error).__name__}: {error}. "
                "It is built as Class(config), and called as forward(x, mask)."
            ) from error


def _check(block: nn.Module, config: ModelConfig, longest: int, pools: bool) -> None:
    lengths = [longest, longest // 2, 1]
    x = torch.randn(len(lengths), longest, config.d_model)
    mask = torch.arange(longest) < torch.tensor(lengths)[:, None]
    _check_output(block(x.clone().requires_grad_() + 0, mask), x[:, 0] if pools else x)
    with torch.no_grad():
        for parameter in block.eval().parameters():  # weights that start at 0 would hide a fault
            parameter.add_(0.05 * torch.randn_like(parameter))

    @torch.no_grad()
    def run(x: Tensor, mask: Tensor) -> Tensor:
        y = block(given := x.clone(), mask.clone())
        if not torch.equal(given, x):
            raise Fault("changes x in place, which the residual connection still needs.")
        return y if pools else y * mask.unsqueeze(-1)

    def require(one: Tensor, other: Tensor, fault: str) -> None:
        if not (one - other).abs().max() <= TOLERANCE * one.abs().max().clamp(min=1):
            raise Fault(fault)

    y, noise = run(x, mask), 5 * torch.randn_like(x)
    require(y, run(x, mask), "gives another result each time, even in eval mode.")
    padding = "gives a result that depends on padding. Use the mask, which is True on real tokens."
    require(y, run(torch.where(mask.unsqueeze(-1), x, noise), mask), padding)
    for row, length in enumerate(lengths):
        alone = run(x[row, None], mask[row, None])
        require(y[row], alone[0], "gives a result that depends on the other texts in the batch.")
        unpadded = run(x[row, None, :length], mask[row, None, :length])
        require(alone if pools else alone[:, :length], unpadded, padding)
    for known in range(1, longest) if config.causal and not pools else ():
        changed = run(torch.cat([x[:, :known], noise[:, known:]], dim=1), mask)
        require(y[:, :known], changed[:, :known], "looks ahead, which a causal model must not.")


def _check_output(y: object, like: Tensor) -> None:
    if not isinstance(y, Tensor) or y.shape != like.shape:
        found = f"the shape {list(y.shape)}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        wanted = "[B, D]" if like.ndim == 2 else "[B, L, D]"
        raise Fault(f"returns {found}, and must return {wanted}, here {list(like.shape)}.")
    if not y.isfinite().all():
        raise Fault("returns NaN or infinity. Even on padding, that would spread.")
    if y.requires_grad:
        y.sum().backward()
