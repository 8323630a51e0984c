"""A saved model can name any class, and importing one runs its file. So the user must allow it."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from sentilab.config import Config, ModelConfig
from sentilab.errors import UserError
from sentilab.runs.formats import checksum
from sentilab.utils.files import cache_folder, keep_in_cache

log = logging.getLogger(__name__)
ANY = "*"
_allowed: ContextVar[frozenset[str]] = ContextVar("allowed", default=frozenset())


@contextmanager
def allowing_code(names: bool | Collection[str]) -> Iterator[None]:
    """These classes, or with True any, besides those that are allowed already."""
    if isinstance(names, bool):
        names = [ANY] if names else []
    before = _allowed.set(_allowed.get().union(names))
    try:
        yield
    finally:
        _allowed.reset(before)


def require_permission(config: ModelConfig | Config, source: object) -> None:
    allowed = _allowed.get()
    if ANY not in allowed and (names := sorted(set(config.custom_classes) - allowed)):
        raise UserError(
            f"{source} would import {' and '.join(map(ascii, names))}, and so run that code. "
            "If you trust it, add --allow-code, or allow_code=True in Python."
        )


def remember_as_typed(config: Config) -> None:
    """So that a run that began here resumes as any other does."""
    for name in config.custom_classes:
        keep_in_cache(_record(name), name)


def require_permission_to_resume(config: Config, run: object) -> None:
    with allowing_code([name for name in config.custom_classes if _record(name).exists()]):
        require_permission(config, run)


def _record(name: str) -> Path:
    return cache_folder() / "blocks" / checksum(name.encode())


def warn_if_changed(recorded: dict[str, str], config: ModelConfig | Config) -> None:
    from sentilab.model.custom_blocks import source_hashes

    for name, now in source_hashes(config).items():
        if recorded.get(name, now) != now:
            log.warning("The source of %s has changed since the run began.", name)
