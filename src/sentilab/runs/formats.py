"""What all stored files have in common: a version, and a clear error when they cannot be read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sentilab.errors import UserError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # json, pickle, safetensors and tokenizers each have their own
        if not path.exists():
            raise UserError(f"{path} is missing.") from error
        cause = str(error).strip().split("\n")[0][:160]
        raise UserError(
            f"{path} is damaged or is not sentilab's ({type(error).__name__}: {cause})."
        ) from error


def check_version(stored: Mapping[str, Any], supported: int, path: Path) -> None:
    version = int(stored["format_version"])
    if version > supported:
        raise UserError(
            f"{path} has format version {version}, but this sentilab reads up to {supported}. "
            "Upgrade sentilab."
        )
