"""This module writes and reads checkpoints, the files from which training can resume."""

import io
from pathlib import Path
from typing import Any

import torch

from sentilab.utils.files import (
    CHECKPOINT_VERSION,
    check_archive,
    explain_read_errors,
    readable_version,
    write_atomically,
)

State = dict[str, Any]


def epoch_file(folder: Path, epoch: int) -> Path:
    """Return the path of the file that keeps one epoch's weights. The first epoch is 1."""
    return folder / f"epoch-{epoch:02d}.pt"


class CheckpointFormat:
    """This class writes and reads checkpoints. A subclass can store more in the same file."""

    def exists(self, path: Path) -> bool:
        """Return whether a checkpoint has been saved at `path`."""
        return path.exists()

    def write(self, path: Path, state: State) -> None:
        """Save the state with a format version. A crash never leaves half a file behind."""
        buffer = io.BytesIO()  # Given a file, torch.save would report a full disk obscurely.
        torch.save({"format_version": CHECKPOINT_VERSION, "step": path.stem, **state}, buffer)
        write_atomically(path, buffer.getbuffer())

    def read(self, path: Path) -> State:
        """Load a saved state onto the CPU, without running any code from the file."""
        with explain_read_errors(path):
            check_archive(path)
            state = torch.load(path, map_location="cpu", weights_only=True)
            readable_version(state, CHECKPOINT_VERSION, path)
            return state
