"""TensorBoard's HParams tab lists each run's settings beside its final scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams


def log_hparams(folder: Path, settings: Mapping[str, Any], scores: Mapping[str, float]) -> None:
    """One HParams row, in the run's own folder; add_hparams would open a second run for it.

    The list of columns is left out: TensorBoard would take one run's for all, and without any it
    gathers them from every run. So is a null, which would make a column of numbers one of text.
    """
    shown = {k: str(v) if isinstance(v, tuple) else v for k, v in settings.items() if v is not None}
    _, start, end = hparams(shown, {})
    with SummaryWriter(str(folder)) as board:
        for summary in (start, end):
            board._get_file_writer().add_summary(summary)
        for name, value in scores.items():
            board.add_scalar(f"final/{name}", value)
