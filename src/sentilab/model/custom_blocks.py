"""This module imports and builds a user's own mixer, feed-forward or pooling class.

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

from torch import nn

from sentilab.config import Config, ModelConfig
from sentilab.errors import UserError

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
