"""TensorBoard."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams


class Board(SummaryWriter):
    def __init__(self, folder: Path, resumed_at: int = 0) -> None:
        # Points that a killed process logged after its last checkpoint are logged again.
        super().__init__(str(folder), purge_step=resumed_at + 1 if resumed_at else None)

    def add_all(self, values: Mapping[str, float], global_step: int) -> None:
        """`train_loss` is shown as train/loss."""
        for name, value in values.items():
            self.add_scalar(name.replace("_", "/", 1), value, global_step)


def log_hparams(folder: Path, settings: Mapping[str, Any], scores: Mapping[str, float]) -> None:
    """One HParams row, in the run's own folder; add_hparams would open a second run for it."""
    shown = {
        key: "null" if v is None else str(v) if isinstance(v, tuple) else v
        for key, v in settings.items()
    }
    metrics = {f"final/{name}": value for name, value in scores.items()}
    with Board(folder) as board:
        for summary in hparams(shown, metrics):
            board._get_file_writer().add_summary(summary)
        for name, value in metrics.items():
            board.add_scalar(name, value)
