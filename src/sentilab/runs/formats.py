"""What all stored files have in common: a version, checksums, and a clear error when damaged."""

import hashlib
import shlex
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sentilab.errors import UserError
from sentilab.utils.files import short_path

# What each task's model is called, and what to do with one.
TASKS = {
    "classification": ("a classifier", "Use it with `predict --checkpoint {}`."),
    "masked_lm": ("a masked language model", "Make it a classifier with `train init_from={}`."),
    "encoder": ("an encoder without classes", "Make it a classifier with `train init_from={}`."),
    "denoising": (
        "an encoder-decoder",
        "Use `sentilab generate {0}`, or make it a classifier with `train init_from={0}`.",
    ),
    "causal_lm": (
        "a causal language model",
        "Use `sentilab generate {0}`, or make it a classifier with `train init_from={0}`.",
    ),
}


class Damaged(UserError):
    """A stored file is missing, or is not as it was written."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (UserError, PermissionError):
        raise
    except Exception as error:  # json, pickle, safetensors and tokenizers each have their own
        if not path.exists():
            raise Damaged(f"{path} is missing.") from error
        cause = str(error).strip().split("\n")[0][:160]
        raise Damaged(
            f"{path} is damaged or is not sentilab's ({type(error).__name__}: {cause})."
        ) from error


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_checked(path: Path, expected: str | None) -> bytes:
    """The whole file. Older formats have no checksum to expect."""
    with reading(path):
        content = path.read_bytes()
    if expected is not None and checksum(content) != expected:
        raise Damaged(f"{path} is damaged or is another model's: its checksum does not match.")
    return content


def check_archive(path: Path) -> None:
    """A .pt or .npz file is a zip archive with a CRC for each part, which torch.load ignores."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip() is not None:
            raise Damaged(f"{path} is damaged: its checksum does not match.")


def check_version(stored: Mapping[str, Any], supported: int, path: Path) -> None:
    version = int(stored["format_version"])
    if version > supported:
        raise UserError(
            f"{path} has format version {version}, but this sentilab reads up to {supported}. "
            "Upgrade sentilab."
        )


def require_task(wanted: str, found: str, path: Path) -> None:
    if found != wanted:
        (name, advice), where = (
            TASKS.get(found, (f"a model for task={found}", "")),
            short_path(path),
        )
        advice = advice.format(shlex.quote(where))
        raise UserError(f"{where} holds {name}, and this needs {TASKS[wanted][0]}. {advice}")
