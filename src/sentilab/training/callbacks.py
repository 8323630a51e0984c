"""Callbacks do the work around the training loop: early stopping, checkpoints and TensorBoard."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from sentilab.data.batches import Batch
from sentilab.metrics import merit
from sentilab.training.checkpoint_format import CheckpointFormat, epoch_file
from sentilab.training.interrupts import defer_interrupts
from sentilab.training.objectives import count_rows, training_metrics
from sentilab.training.state import Metrics, TrainState
from sentilab.utils.progress import progress_bar

if TYPE_CHECKING:
    from sentilab.training.trainer import Trainer

log = logging.getLogger(__name__)


class Callback:
    """A Callback has hooks that a subclass may override. The Trainer calls them in list order."""

    @contextmanager
    def during_fit(self, trainer: "Trainer") -> Iterator[None]:
        """Run the code before `yield` when training starts, and the code after it at the end."""
        yield

    def should_stop(self, trainer: "Trainer") -> bool:
        """Return whether training should end before the next step."""
        return False

    def on_backward_end(self, trainer: "Trainer", totals: Tensor) -> None:
        """Read or change the gradients, just before the optimiser uses them."""

    def on_step_end(self, trainer: "Trainer", batch: Any, totals: Tensor) -> None:
        """React to an optimiser step. `totals` holds its summed loss, correct guesses and rows."""

    def on_log(self, trainer: "Trainer", scores: Metrics) -> None:
        """Record the metrics that some callback has passed to `Trainer.log`."""

    def epoch_metrics(self, trainer: "Trainer") -> Metrics:
        """Return further metrics to record for the epoch that has just ended."""
        return {}

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        """React to the end of an epoch, whose metrics are in `scores`."""

    def on_fold_end(self, number: int, folds: int, scores: Metrics) -> None:
        """Receive the scores of one cross-validation fold. `number` counts from 1 to `folds`."""


def copy_weights_to_cpu(model: nn.Module) -> dict[str, Tensor]:
    """Return a copy of the model's state dict on the CPU."""
    return {name: part.to("cpu", copy=True) for name, part in model.state_dict().items()}


class EarlyStopping(Callback):
    """This callback tracks the best epoch on the validation rows, by `trainer.metric`.

    It stops after `trainer.patience` epochs without a gain, and restores the best weights if
    `trainer.keep` is "best". List it before Checkpointing, so checkpoints include the best epoch.
    """

    @contextmanager
    def during_fit(self, trainer: "Trainer") -> Iterator[None]:
        yield
        if trainer.state.best_weights is not None:
            log.info("Keeping epoch %d, the best on validation.", trainer.state.best_epoch)
            trainer.model.load_state_dict(trainer.state.best_weights)

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        if "val_loss" not in scores:
            return
        state, metric = trainer.state, trainer.config.metric
        # The lower loss settles a tie in the metric.
        ranks = [
            (merit(metric, epoch.get(f"val_{metric}", 0)), -epoch["val_loss"])
            for epoch in state.history
        ]
        state.best_epoch = ranks.index(max(ranks)) + 1
        if trainer.config.keep == "best" and state.best_epoch == len(ranks):
            state.best_weights = copy_weights_to_cpu(trainer.model)

    def should_stop(self, trainer: "Trainer") -> bool:
        patience, best = trainer.config.patience, trainer.state.best_epoch
        if patience is None or best == 0 or len(trainer.state.history) - best < patience:
            return False
        log.info("Stopping early: %d epochs without a gain.", patience)
        return True


class Checkpointing(Callback):
    """This callback saves training to a file after each epoch, every few minutes and on Ctrl-C.

    If the file already exists, training resumes from it. With `trainer.keep_epochs`, each epoch's
    weights also get a file of their own in the same folder.
    """

    save_on: tuple[type[BaseException], ...] = (KeyboardInterrupt,)  # These errors cause a save.

    def __init__(self, path: str | Path, file_format: CheckpointFormat | None = None) -> None:
        self.path, self.file_format = Path(path), file_format or CheckpointFormat()

    @contextmanager
    def during_fit(self, trainer: "Trainer") -> Iterator[None]:
        if self.file_format.exists(self.path):
            self.restore(trainer)
        self.saved_at = time.monotonic()
        try:
            yield
        except self.save_on:
            self.save(trainer)
            raise

    def on_step_end(self, trainer: "Trainer", batch: Any, totals: Tensor) -> None:
        if time.monotonic() - self.saved_at > 60 * trainer.config.checkpoint_minutes:
            self.save(trainer)

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        if trainer.config.keep_epochs:
            file = epoch_file(self.path.parent, len(trainer.state.history))
            self.file_format.write(file, {"model": trainer.model.state_dict()})
        self.save(trainer)

    def save(self, trainer: "Trainer") -> None:
        """Write the weights, the optimiser's state and the progress of training to the file."""
        with defer_interrupts():
            trainer.check_finite(trainer.state.totals, *trainer.model.parameters())
            progress = dict(vars(trainer.state))
            state = {
                "model": trainer.model.state_dict(),
                "optimizers": trainer.optimizers.state_dict(),
                "progress": {"position": progress.pop("global_step"), **progress},
            }
            self.file_format.write(self.path, state)
            self.saved_at = time.monotonic()

    def restore(self, trainer: "Trainer") -> None:
        """Load the file into the Trainer, which then goes on from the saved step."""
        state = self.file_format.read(self.path)
        trainer.model.load_state_dict(state["model"])
        trainer.optimizers.load_state_dict(state["optimizers"])
        progress = state["progress"]
        step, totals = progress.pop("position"), progress.pop("totals").to(trainer.device)
        trainer.state, trainer.batches.start = TrainState(step, totals, **progress), step
        log.info("Resuming %s at step %d of %d.", trainer.name, step, trainer.batches.total)


class Monitoring(Callback):
    """This callback shows progress, and writes loss and accuracy to a TensorBoard folder if given.

    List it after Checkpointing, so that a resumed run's curves continue from the right step.
    """

    def __init__(self, tensorboard: Path | None = None) -> None:
        self.tensorboard = tensorboard
        self._start_interval()

    def _start_interval(self) -> None:
        """Start counting the steps that the next report will cover."""
        self.totals: Tensor | None = None
        self.texts, self.tokens, self.since = 0, 0, time.monotonic()

    @contextmanager
    def during_fit(self, trainer: "Trainer") -> Iterator[None]:
        start, total, folder = trainer.batches.start, trainer.batches.total, self.tensorboard
        # The purge drops any points that a killed run logged after its last checkpoint.
        # TensorBoard ignores the first purge in a folder, so a new run asks for one too.
        self.board = SummaryWriter(str(folder), purge_step=start + 1) if folder else None
        self.bar = progress_bar(trainer.name, total, "step", initial=start, smoothing=0.02)
        self.started = time.monotonic()
        self._start_interval()
        with self.bar, self.board or nullcontext():
            yield

    def on_step_end(self, trainer: "Trainer", batch: Any, totals: Tensor) -> None:
        self.totals = totals if self.totals is None else self.totals + totals
        self.texts += count_rows(batch)
        self.tokens += int(batch.lengths.sum()) if isinstance(batch, Batch) else 0
        self.seconds = time.monotonic() - self.since
        self.bar.update()
        if trainer.state.global_step % trainer.config.log_every == 0:
            self._report(trainer)

    def on_log(self, trainer: "Trainer", scores: Metrics) -> None:
        if self.board:
            for name, value in scores.items():  # TensorBoard shows train_loss as train/loss.
                self.board.add_scalar(name.replace("_", "/", 1), value, trainer.state.global_step)

    def on_epoch_end(self, trainer: "Trainer", scores: Metrics) -> None:
        self._report(trainer)
        trainer.log({f"epoch_{name}": value for name, value in scores.items()})
        batches, step = trainer.batches, trainer.state.global_step
        epochs = math.ceil(batches.total / batches.per_epoch)
        words = [f"epoch {len(trainer.state.history)}/{epochs}"]
        for name, value in scores.items():
            form = ".2%" if name.endswith("accuracy") else ".4f"
            words.append(f"{name.replace('_', ' ')} {value:{form}}")
        if (done := step - batches.start) and (left := batches.total - step):
            seconds = (time.monotonic() - self.started) / done * left
            words.append(f"ETA {tqdm.format_interval(seconds)}")
        log.info("%s: %s", trainer.name, "  ".join(words))
        self._start_interval()

    def _report(self, trainer: "Trainer") -> None:
        """Log the mean loss, the accuracy and the speed of the steps since the last report."""
        if self.totals is None:
            return
        scores = training_metrics(self.totals) | {
            "train_learning_rate": trainer.optimizers.learning_rate,
            "throughput_texts_per_second": self.texts / max(self.seconds, 1e-9),
            "throughput_tokens_per_second": self.tokens / max(self.seconds, 1e-9),
        }
        if (norm := trainer.optimizers.gradient_norm) is not None:
            scores["train_gradient_norm"] = float(norm)
        trainer.log(scores)
        self.bar.set_postfix_str(f"loss {scores['train_loss']:.3f}", refresh=False)
        self._start_interval()
