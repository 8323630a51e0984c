"""What all stored files have in common: a version, and a clear error when they cannot be read."""

import shlex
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
    "causal_lm": (
        "a causal language model",
        "Use `sentilab generate {0}`, or make it a classifier with `train init_from={0}`.",
    ),
}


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


def require_task(wanted: str, found: str, path: Path) -> None:
    if found != wanted:
        (name, advice), where = (
            TASKS.get(found, (f"a model for task={found}", "")),
            short_path(path),
        )
        advice = advice.format(shlex.quote(where))
        raise UserError(f"{where} holds {name}, and this needs {TASKS[wanted][0]}. {advice}")
