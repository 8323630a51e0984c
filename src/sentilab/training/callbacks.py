"""What happens around the training loop: early stopping, checkpoints and monitoring."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor
from tqdm import tqdm

from sentilab.data.batches import Batch
from sentilab.errors import LostProcess
from sentilab.metrics import merit
from sentilab.runs.checkpoints import read_state, write_state
from sentilab.runs.spec import ModelSpec
from sentilab.training import collectives
from sentilab.training.board import Board
from sentilab.training.data_parallel import weights_on_host
from sentilab.training.interrupts import uninterrupted
from sentilab.training.objectives import rows_in, training_metrics
from sentilab.training.state import Metrics, TrainState
from sentilab.utils.progress import progress_bar

if TYPE_CHECKING:
    from sentilab.training.trainer import Evaluate, Trainer

log = logging.getLogger(__name__)
CURVE_POINTS = 8


class Callback:
    """Override any of these. Callbacks are called in the order in which the Trainer got them."""

    @contextmanager
    def during_fit(self, trainer: "Trainer") -> Iterator[None]:
        yield

    def should_stop(self, trainer: "Trainer") -> bool:
        return False

    def on_step_end(self, trainer: "Trainer", batch: Any, totals: Tensor) -> None:
        """`totals` is the step's summed loss, hits and weight, still on the device."""

    def epoch_metrics(self, trainer: "Trainer") -> Metrics:
        """More for the history."""
        return {}

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        pass

    def on_fold_end(self, number: int, folds: int, scores: Metrics) -> None:
        """In cross-validation, where it is the only one of these that is called."""


class EarlyStopping(Callback):
    """Serves `patience` and `keep`, by `metric` and then the loss. It goes before Checkpointing."""

    @contextmanager
    def during_fit(self, trainer: "Trainer") -> Iterator[None]:
        yield
        if trainer.state.best_weights is not None:
            log.info("Keeping epoch %d, the best on validation.", trainer.state.best_epoch)
            trainer.model.load_state_dict(trainer.state.best_weights)

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        state = trainer.state
        if "val_loss" in scores:
            metric = trainer.config.metric
            ranks = [
                (merit(metric, epoch.get(f"val_{metric}", 0)), -epoch["val_loss"])
                for epoch in state.history
            ]
            state.best_epoch = ranks.index(max(ranks)) + 1
            if trainer.config.keep == "best" and state.best_epoch == len(ranks):
                state.best_weights = weights_on_host(trainer.model)

    def should_stop(self, trainer: "Trainer") -> bool:
        patience, best = trainer.config.patience, trainer.state.best_epoch
        if patience is None or best == 0 or len(trainer.state.history) - best < patience:
            return False
        log.info("Stopping early: %d epochs without a gain.", patience)
        return True


class Checkpointing(Callback):
    """Goes on from the file if it exists. Saves each epoch, every few minutes and on a signal."""

    def __init__(self, path: str | Path, spec: ModelSpec | None = None) -> None:
        """With the model's `spec`, the file can predict alone."""
        self.path, self.spec = Path(path), spec

    @contextmanager
    def during_fit(self, trainer: "Trainer") -> Iterator[None]:
        if collectives.broadcast(self.path.exists):
            stored = collectives.broadcast(lambda: read_state(self.path))
            trainer.model.load_state_dict(stored["model"])
            trainer.optimizers.load_state_dict(stored["optimizers"])
            progress = stored["progress"]
            step, totals = progress.pop("position"), progress.pop("totals").to(trainer.device)
            trainer.state, trainer.batches.start = TrainState(step, totals, **progress), step
            log.info("Resuming %s at step %d of %d.", trainer.name, step, trainer.batches.total)
            del stored  # as large as the model
        self.saved_at = time.monotonic()
        try:
            yield
        except (KeyboardInterrupt, LostProcess):
            self.save(trainer)
            raise

    def on_step_end(self, trainer: "Trainer", batch: Any, totals: Tensor) -> None:
        if time.monotonic() - self.saved_at > 60 * trainer.config.checkpoint_minutes:
            self.save(trainer)

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        self.save(trainer)

    def save(self, trainer: "Trainer") -> None:
        if not collectives.is_leader():
            return
        with uninterrupted():
            trainer.check_finite(trainer.state.totals, *trainer.model.parameters())
            progress = dict(vars(trainer.state))
            state = {
                "model": trainer.model.state_dict(),
                "optimizers": trainer.optimizers.state_dict(),
                "progress": {"position": progress.pop("global_step"), **progress},
            }
            write_state(self.path, state, self.spec)
            self.saved_at = time.monotonic()


class Monitoring(Callback):
    """A progress bar or log lines, and curves if given a folder. It goes after Checkpointing."""

    def __init__(self, tensorboard: Path | None = None, curve: "Evaluate | None" = None) -> None:
        """`curve` is measured at even steps, however few the epochs. It decides nothing."""
        self.tensorboard, self.curve = tensorboard, curve

    @contextmanager
    def during_fit(self, trainer: "Trainer") -> Iterator[None]:
        self.step, total = trainer.batches.start, trainer.batches.total
        folder = self.tensorboard if collectives.is_leader() else None
        self.board = Board(folder, self.step) if folder else None
        self.bar = progress_bar(trainer.name, total, "step", initial=self.step, smoothing=0.02)
        self.started = time.monotonic()
        self._start_interval()
        with self.bar, self.board or nullcontext():
            yield

    def _start_interval(self) -> None:
        self.totals: Tensor | None = None
        self.texts, self.tokens, self.since = 0, 0, time.monotonic()

    def on_step_end(self, trainer: "Trainer", batch: Any, totals: Tensor) -> None:
        self.totals = totals if self.totals is None else self.totals + totals
        self.texts += rows_in(batch)
        self.tokens += int(batch.lengths.sum()) if isinstance(batch, Batch) else 0
        self.step, self.seconds = trainer.state.global_step, time.monotonic() - self.since
        self.bar.update()
        if self.step % trainer.config.log_every == 0:
            self._report(trainer)
        if self.curve and self.step * CURVE_POINTS % trainer.batches.total < CURVE_POINTS:
            started = time.monotonic()
            self.show(self.curve(trainer.model))
            self.since += time.monotonic() - started  # it does not count against the throughput

    def _report(self, trainer: "Trainer") -> None:
        """On the updates since the last report. This waits for the device."""
        if self.totals is None or not collectives.is_leader():
            return
        scores = training_metrics(self.totals) | {
            "train_learning_rate": trainer.optimizers.learning_rate,
            "throughput_texts_per_second": self.texts / max(self.seconds, 1e-9),
            "throughput_tokens_per_second": self.tokens / max(self.seconds, 1e-9),
        }
        self.show(scores)
        self.bar.set_postfix_str(f"loss {scores['train_loss']:.3f}", refresh=False)
        self._start_interval()

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        self._report(trainer)
        self.show({f"epoch_{name}": value for name, value in scores.items()})
        batches = trainer.batches
        epochs = math.ceil(batches.total / batches.per_epoch)
        words = [f"epoch {len(trainer.state.history)}/{epochs}"]
        for name, value in scores.items():
            form = ".2%" if name.endswith("accuracy") else ".4f"
            words.append(f"{name.replace('_', ' ')} {value:{form}}")
        if (done := self.step - batches.start) and (left := batches.total - self.step):
            seconds = (time.monotonic() - self.started) / done * left
            words.append(f"ETA {tqdm.format_interval(seconds)}")
        log.info("%s: %s", trainer.name, "  ".join(words))
        self._start_interval()

    def show(self, scores: Metrics) -> None:
        """On TensorBoard, where `train_loss` becomes train/loss."""
        if self.board:
            for name, value in scores.items():
                self.board.add_scalar(name.replace("_", "/", 1), value, self.step)
