"""This module tells whether a process was started as one of several, without importing torch."""

import os

from sentilab.errors import UserError


def is_distributed() -> bool:
    """Return whether this process is one of several that train together, as under torchrun."""
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def refuse_torchrun() -> None:
    """Raise UserError under torchrun, for a command that makes more than one run."""
    if is_distributed():
        raise UserError(
            "torchrun starts a single run. For a sweep or a search, set trainer.devices instead."
        )
