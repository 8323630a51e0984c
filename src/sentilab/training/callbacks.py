"""What happens around the training loop: early stopping, checkpoints and monitoring."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from sentilab.errors import LostProcess
from sentilab.metrics import merit
from sentilab.runs.checkpoints import read_state, write_state
from sentilab.runs.spec import ModelSpec
from sentilab.training import collectives
from sentilab.training.data_parallel import weights_on_host
from sentilab.training.interrupts import uninterrupted
from sentilab.training.monitor import Monitor
from sentilab.training.state import Metrics, TrainState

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
        with Monitor(trainer.name, trainer.batches, self.tensorboard) as self.monitor:
            yield

    def on_step_end(self, trainer: "Trainer", batch: Any, totals: Tensor) -> None:
        self.monitor.count(totals, batch, trainer.optimizers.learning_rate)
        step, total = trainer.state.global_step, trainer.batches.total
        if step % trainer.config.log_every == 0:
            self.monitor.report()
        if (curve := self.curve) and step * CURVE_POINTS % total < CURVE_POINTS:
            self.monitor.add_point(lambda: curve(trainer.model))

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        self.monitor.report_epoch(scores)

    def show(self, scores: Metrics) -> None:
        self.monitor.add_point(lambda: scores)
