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


def log_hparams(folder: Path, settings: Mapping[str, Any], scores: Mapping[str, float]) -> None:
    """One HParams row, in the run's own folder; add_hparams would open a second run for it.

    The list of columns is left out: TensorBoard would take one run's for all, and without any it
    gathers them from every run. So is a null, which would make a column of numbers one of text.
    """
    shown = {k: str(v) if isinstance(v, tuple) else v for k, v in settings.items() if v is not None}
    _, start, end = hparams(shown, {})
    with Board(folder) as board:
        for summary in (start, end):
            board._get_file_writer().add_summary(summary)
        for name, value in scores.items():
            board.add_scalar(f"final/{name}", value)
