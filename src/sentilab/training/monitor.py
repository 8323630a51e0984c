"""What the user sees of a training step: a bar or log lines, and TensorBoard's curves."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor
from tqdm import tqdm

from sentilab.data.batches import Batch, ShuffledBatches
from sentilab.training import collectives
from sentilab.training.board import Board
from sentilab.training.objectives import rows_in, training_metrics
from sentilab.training.state import Epochs
from sentilab.utils.progress import progress_bar

log = logging.getLogger(__name__)


class Monitor:
    def __init__(
        self, step: str, batches: ShuffledBatches | Epochs, tensorboard: Path | None
    ) -> None:
        self.step, self.batches, self.global_step = step, batches, batches.start
        writes = collectives.is_leader()
        self.board = Board(tensorboard, batches.start) if tensorboard and writes else None
        self.bar = progress_bar(step, batches.total, "step", initial=batches.start, smoothing=0.02)
        self.started = time.monotonic()
        self.learning_rate = 0.0
        self._start_interval()

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()
        if self.board:
            self.board.close()

    def _start_interval(self) -> None:
        self.totals: Tensor | None = None
        self.texts, self.tokens, self.since = 0, 0, time.monotonic()

    def count(self, totals: Tensor, batch: Any, learning_rate: float) -> None:
        self.totals = totals if self.totals is None else self.totals + totals
        self.texts += rows_in(batch)
        self.tokens += int(batch.lengths.sum()) if isinstance(batch, Batch) else 0
        self.learning_rate, self.updated = learning_rate, time.monotonic()
        self.global_step += 1
        self.bar.update()

    def report(self) -> None:
        """Log the updates since the last report. This waits for the device."""
        if self.totals is None or not collectives.is_leader():
            return
        seconds = max(self.updated - self.since, 1e-9)
        scores = training_metrics(self.totals) | {
            "train_learning_rate": self.learning_rate,
            "throughput_texts_per_second": self.texts / seconds,
            "throughput_tokens_per_second": self.tokens / seconds,
        }
        if self.board:
            self.board.add_all(scores, self.global_step)
        self.bar.set_postfix_str(f"loss {scores['train_loss']:.3f}", refresh=False)
        self._start_interval()

    def add_point(self, measure: Callable[[], dict[str, float]]) -> None:
        """The time that it takes does not count against the throughput."""
        started, scores = time.monotonic(), measure()
        if self.board:
            self.board.add_all(scores, self.global_step)
        taken = time.monotonic() - started
        self.since, self.updated = self.since + taken, self.updated + taken

    def report_epoch(self, scores: dict[str, float]) -> None:
        if not collectives.is_leader():
            return
        self.report()
        if self.board:
            self.board.add_all({f"epoch_{name}": scores[name] for name in scores}, self.global_step)
        epoch, epochs = (
            math.ceil(steps / self.batches.per_epoch)
            for steps in (self.global_step, self.batches.total)
        )
        shown = (
            f"{name.replace('_', ' ')} {value:{'.2%' if name.endswith('accuracy') else '.4f'}}"
            for name, value in scores.items()
        )
        self._line("  ".join([f"epoch {epoch}/{epochs}", *shown]))
        self._start_interval()

    def _line(self, text: str) -> None:
        taken = time.monotonic() - self.started
        done, left = self.global_step - self.batches.start, self.batches.total - self.global_step
        if done and left:
            text += f"  ETA {tqdm.format_interval(taken / done * left)}"
        log.info("%s: %s", self.step, text)
