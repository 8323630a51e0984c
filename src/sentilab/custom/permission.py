"""This module makes the user allow a saved model's custom classes before they are imported.

A saved config can name any Python class, and importing a class runs the code in its file.
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256
from pathlib import Path

from sentilab.config import Config, ModelConfig
from sentilab.errors import UserError
from sentilab.utils.files import cache_folder, keep_in_cache

log = logging.getLogger(__name__)
ANY = "*"
_allowed: ContextVar[frozenset[str]] = ContextVar("allowed", default=frozenset())


@contextmanager
def allow_custom_code(names: bool | Collection[str]) -> Iterator[None]:
    """Allow the named classes to be imported within the `with` block.

    True allows any class, and False adds none. Classes that are already allowed stay allowed.
    """
    if isinstance(names, bool):
        names = [ANY] if names else []
    before = _allowed.set(_allowed.get().union(names))
    try:
        yield
    finally:
        _allowed.reset(before)


def require_permission(config: ModelConfig | Config, source: object) -> None:
    """Raise UserError if the config names a custom class that the user has not allowed.

    `source` is the path or run that the config came from. The message names it.
    """
    allowed = _allowed.get()
    if ANY not in allowed and (names := sorted(set(config.custom_classes) - allowed)):
        raise UserError(
            f"{source} would import {' and '.join(map(ascii, names))}, and so run that code. "
            "If you trust it, add --allow-code, or allow_code=True in Python."
        )


def trust_custom_classes(config: Config) -> None:
    """Record in the cache that the user trusts the custom classes in a config that they typed.

    A run that began on this machine can then be resumed without --allow-code.
    """
    for name in config.custom_classes:
        keep_in_cache(_trust_file(name), name)


def require_permission_to_resume(config: Config, run: object) -> None:
    """Raise UserError if a run's custom class is neither allowed nor known from the cache.

    The cache knows the classes that the user has already trained with on this machine.
    """
    with allow_custom_code([name for name in config.custom_classes if _trust_file(name).exists()]):
        require_permission(config, run)


def _trust_file(name: str) -> Path:
    """Return the path of the cache file that marks a custom class as trusted."""
    return cache_folder() / "blocks" / sha256(name.encode()).hexdigest()


def warn_if_changed(recorded: dict[str, str], config: ModelConfig | Config) -> None:
    """Warn of each custom class whose source no longer has its `recorded` hash."""
    from sentilab.model.custom_blocks import source_hashes

    for name, current in source_hashes(config).items():
        if recorded.get(name, current) != current:
            log.warning("The source of %s has changed since the run began.", name)
