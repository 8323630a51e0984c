"""This module imports and checks a user's own mixer, feed-forward or pooling class.

The keys `model.mixer`, `model.ffn` and `model.pooling` can name such a class. It is built as
Class(config), and called as forward(x, mask), with x [B, L, D] and mask [B, L].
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

# These are the check's longest text in tokens, and its relative tolerance.
LONGEST, TOLERANCE = 11, 1e-3
T = TypeVar("T")
_imported: dict[str, str] = {}  # This holds each module's hash from when it was imported.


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
    found = getattr(_import_module(name), inner, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{name}: {module} has no class {inner} that is a {base_name}.")
    return found


def source_hashes(config: ModelConfig | Config) -> dict[str, str]:
    """Return a hash of the source file of each of the user's classes.

    The whole file is hashed, since a class may call anything in its file.
    """
    return {name: _source_hash(_import_module(name)) for name in config.custom_classes}


def _import_module(name: str) -> ModuleType:
    """Import the module of a dotted class name, from the working folder or an installed package.

    A module whose file has changed since its import is reloaded.
    """
    wanted, here = name.rpartition(".")[0], str(Path.cwd())
    sys.path.insert(0, here)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(wanted)
        edited = _imported.setdefault(wanted, _source_hash(module)) != _source_hash(module)
        if edited and module.__spec__:  # A file may be edited between two cells of a notebook.
            _imported[wanted] = _source_hash(importlib.reload(module))
    except Exception as error:  # The user's code may raise anything.
        if isinstance(error, ModuleNotFoundError) and f"{wanted}.".startswith(f"{error.name}."):
            file = Path(*wanted.split(".")).with_suffix(".py")
            cause = f"there is no {file} in the working folder, and no such module is installed"
        else:
            cause = f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot import {name}: {cause}.") from error
    finally:
        sys.path.remove(here)
    return module


def _source_hash(module: ModuleType) -> str:
    """Return the SHA-256 of a module's source file. A notebook has no file, and counts as empty.

    Line endings are normalised, since git may change them.
    """
    file = Path(getattr(module, "__file__", None) or "")
    source = file.read_bytes() if file.is_file() else b""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


class Fault(Exception):
    """A Fault is a defect in a user's block. Its message continues "model.KEY=CLASS ..."."""


def check_custom_blocks(config: ModelConfig, max_length: int) -> None:
    """Run each custom block on a tiny batch, and raise UserError if the block misbehaves.

    The check looks for faults that training would not reveal, such as a dependence on padding.
    """
    for key, name in config.custom_blocks.items():
        block_class(name)  # A failed import has a message of its own.
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                block = build_custom_block(config, key, depth=0)
                _check_block(block, config, min(LONGEST, max_length), pools=key == "pooling")
        except Fault as fault:
            raise UserError(f"model.{key}={name} {fault}") from None
        except Exception as error:  # The user's code may raise anything.
            raise UserError(
                f"model.{key}={name} fails with {type(error).__name__}: {error}. "
                "It is built as Class(config), and called as forward(x, mask)."
            ) from error


def _check_block(block: nn.Module, config: ModelConfig, longest: int, pools: bool) -> None:
    """Raise Fault if the block's output is malformed, or depends on anything that it must not.

    `pools` says that the block is a pooling layer, which returns one vector for each text.
    """
    lengths = [longest, longest // 2, 1]
    x = torch.randn(len(lengths), longest, config.d_model)
    mask = torch.arange(longest) < torch.tensor(lengths)[:, None]
    _check_output(block(x.clone().requires_grad_() + 0, mask), x[:, 0] if pools else x)
    with torch.no_grad():
        # Perturb the weights, since weights that start at 0 would hide a fault.
        for parameter in block.eval().parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))

    @torch.no_grad()
    def run(x: Tensor, mask: Tensor) -> Tensor:
        y = block(given := x.clone(), mask.clone())
        if not torch.equal(given, x):
            raise Fault("changes x in place, which the residual connection still needs.")
        return y if pools else y * mask.unsqueeze(-1)

    def require_close(one: Tensor, other: Tensor, fault: str) -> None:
        if not (one - other).abs().max() <= TOLERANCE * one.abs().max().clamp(min=1):
            raise Fault(fault)

    y, noise = run(x, mask), 5 * torch.randn_like(x)
    require_close(y, run(x, mask), "gives another result each time, even in eval mode.")
    padding = "gives a result that depends on padding. Use the mask, which is True on real tokens."
    require_close(y, run(torch.where(mask.unsqueeze(-1), x, noise), mask), padding)
    for row, length in enumerate(lengths):
        alone = run(x[row, None], mask[row, None])
        require_close(
            y[row], alone[0], "gives a result that depends on the other texts in the batch."
        )
        unpadded = run(x[row, None, :length], mask[row, None, :length])
        require_close(alone if pools else alone[:, :length], unpadded, padding)
    for known in range(1, longest) if config.causal and not pools else ():
        changed = run(torch.cat([x[:, :known], noise[:, known:]], dim=1), mask)
        require_close(
            y[:, :known], changed[:, :known], "looks ahead, which a causal model must not."
        )


def _check_output(y: object, like: Tensor) -> None:
    """Raise Fault unless y is finite and has the shape of `like`, and then try a backward pass."""
    if not isinstance(y, Tensor) or y.shape != like.shape:
        found = f"the shape {list(y.shape)}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        wanted = "[B, D]" if like.ndim == 2 else "[B, L, D]"
        raise Fault(f"returns {found}, and must return {wanted}, here {list(like.shape)}.")
    if not y.isfinite().all():
        raise Fault("returns NaN or infinity. Even on padding, these would spread to real tokens.")
    if y.requires_grad:
        y.sum().backward()
