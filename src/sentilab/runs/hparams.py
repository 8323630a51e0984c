"""TensorBoard's HParams tab lists each run's settings beside its final scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams


def log_hparams(folder: Path, settings: Mapping[str, Any], scores: Mapping[str, float]) -> None:
    """Write a run's settings and final scores as one row of TensorBoard's HParams tab.

    `SummaryWriter.add_hparams` is not used, since it would open a second TensorBoard run. The list
    of columns is not written, since TensorBoard would apply one run's list to all runs. Without a
    list, TensorBoard gathers the columns from every run. Null settings are left out, since a null
    would turn a numeric column into a text column.
    """
    values = {
        k: str(v) if isinstance(v, tuple) else v for k, v in settings.items() if v is not None
    }
    _, start, end = hparams(values, {})
    with SummaryWriter(str(folder)) as board:
        for summary in (start, end):
            board._get_file_writer().add_summary(summary)
        for name, value in scores.items():
            board.add_scalar(f"final/{name}", value)
