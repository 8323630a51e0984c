"""A user's own class, by its dotted name."""

import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType

from torch import nn

from sentilab.config import ModelConfig
from sentilab.errors import UserError

_imported: dict[str, str] = {}  # each module's hash, as of its import


def block_class(name: str) -> type[nn.Module]:
    module, _, inner = name.rpartition(".")
    found = getattr(_module(name), inner, None)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"{name}: {module} has no class {inner} that is a torch.nn.Module.")
    return found


def source_hashes(config: ModelConfig) -> dict[str, str]:
    """Of each own block's whole file, since the class may call anything in it."""
    return {name: _hash(_module(name)) for name in config.own_blocks.values()}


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
