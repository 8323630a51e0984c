"""The training loop. It knows nothing of recipes."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from sentilab.config import TrainerConfig
from sentilab.data.batches import Batch, ShuffledBatches
from sentilab.errors import LostProcess, UserError
from sentilab.parallel import collectives
from sentilab.runs.checkpoints import Checkpoint
from sentilab.training.interrupts import uninterrupted
from sentilab.training.monitor import Monitor
from sentilab.training.objectives import Objective, weight_of
from sentilab.training.optimizers import Optimizers, schedule_factor
from sentilab.utils.devices import uses_bf16

log = logging.getLogger(__name__)
Metrics = dict[str, float]
Evaluate = Callable[[nn.Module], Metrics]


def derive_seed(seed: int, step: str, position: int = 0) -> int:
    """All randomness comes from here, so a checkpoint needs no generator state."""
    return int(np.random.SeedSequence([seed, position, *step.encode()]).generate_state(1)[0])


@dataclass
class Progress:
    """What a checkpoint holds beside the weights and the optimiser."""

    position: int = 0  # updates made
    totals: Tensor = field(default_factory=lambda: torch.zeros(3))  # an epoch's loss, hits, weight
    history: list[Metrics] = field(default_factory=list)  # one entry an epoch
    best_epoch: int = 0
    best_weights: dict[str, Tensor] | None = None


class Trainer:
    def __init__(
        self,
        config: TrainerConfig,
        device: torch.device,
        seed: int,
        checkpoint: Checkpoint,
        tensorboard: Path,
    ) -> None:
        self.config, self.device, self.seed = config, device, seed
        self.checkpoint, self.tensorboard = checkpoint, tensorboard
        self.bf16 = uses_bf16(config.precision, device)

    def fit(
        self,
        model: nn.Module,
        objective: Objective,
        loader: DataLoader,
        evaluate: Evaluate = lambda model: {},
    ) -> list[Metrics]:
        """Train from the checkpoint, if there is one, to the end. Returns each epoch's scores."""
        self.model, self.objective, self.evaluate = model.to(self.device), objective, evaluate
        self.optimizers = Optimizers(model, self.config)
        self.batches = cast(ShuffledBatches, loader.batch_sampler)
        self._restore()
        with Monitor(self.checkpoint.step, self.batches, self.tensorboard) as self.monitor:
            try:
                self._run(loader)
            except (KeyboardInterrupt, LostProcess):
                self._save()
                raise
        if self.progress.best_weights is not None:
            log.info("Keeping epoch %d, the best on validation.", self.progress.best_epoch)
            model.load_state_dict(self.progress.best_weights)
        return self.progress.history

    def _run(self, loader: DataLoader) -> None:
        self._close_epoch_if_due()  # an interrupt may have cut the last evaluation short
        for batch in loader:
            if self._out_of_patience():
                log.info("Stopping early: %d epochs without a gain.", self.config.patience)
                break
            with uninterrupted():
                factor = schedule_factor(self.config, self.progress.position, self.batches.total)
                totals = self._update(batch, factor)
            self.monitor.count(totals, batch, self.config.lr * factor)
            if self.progress.position % self.config.log_every == 0:
                self._check_finite(self.progress.totals)
                self.monitor.report()
            self._close_epoch_if_due()
            if time.monotonic() - self.saved_at > 60 * self.config.checkpoint_minutes:
                self._save()

    def _update(self, batch: Batch, factor: float) -> Tensor:
        """One optimiser step. Nothing here reads a value back from the device."""
        seed = derive_seed(self.seed, self.checkpoint.step, self.progress.position)
        if not self.model.training:
            self.model.train()
        totals = torch.zeros(3, device=self.device)
        parts = list(batch.split(self.config.batch_size))  # several when accumulating
        weights = [weight_of(part, self.objective) for part in parts]
        for number, (part, weight) in enumerate(zip(parts, weights, strict=True)):
            torch.manual_seed(seed + number)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                loss, accuracy = self.objective(self.model, part, self.device)
            if loss.requires_grad:  # a short batch may leave this process without a row
                (loss * (weight / sum(weights))).backward()
                self.optimizers.set_aside()
            totals += torch.stack([loss.detach(), accuracy, torch.ones_like(accuracy)]) * weight
        collectives.all_reduce(totals[:2])
        self.optimizers.step(factor)
        self.progress.totals += totals
        self.progress.position += 1
        return totals

    def _close_epoch_if_due(self) -> None:
        progress, batches = self.progress, self.batches
        epoch = math.ceil(progress.position / batches.per_epoch)
        at_an_end = progress.position % batches.per_epoch == 0 or progress.position == batches.total
        if not at_an_end or epoch == len(progress.history):
            return
        self._check_finite(progress.totals)
        loss, hits, weight = progress.totals.tolist()
        scores = {"train_loss": loss / weight, "train_accuracy": hits / weight}
        scores |= self.evaluate(self.model)
        self._check_finite(torch.tensor(list(scores.values())))
        with uninterrupted():
            where = {"epoch": progress.position / batches.per_epoch, "position": progress.position}
            progress.history.append(where | scores)
            progress.totals.zero_()
            self._note_best()
            self.monitor.report_epoch(scores)
            self._save()

    def _note_best(self) -> None:
        progress = self.progress
        if "val_loss" not in progress.history[-1]:
            return
        scores = [(e.get("val_accuracy", 0), -e["val_loss"]) for e in progress.history]
        progress.best_epoch = scores.index(max(scores)) + 1
        if self.config.keep == "best" and progress.best_epoch == len(scores):
            progress.best_weights = self._weights_on_host()

    def _weights_on_host(self) -> dict[str, Tensor]:
        return {name: part.to("cpu", copy=True) for name, part in self.model.state_dict().items()}

    def _out_of_patience(self) -> bool:
        patience, best = self.config.patience, self.progress.best_epoch
        return patience is not None and best > 0 and len(self.progress.history) - best >= patience

    def _check_finite(self, *tensors: Tensor) -> None:
        if not all(tensor.sum().isfinite() for tensor in tensors):
            kept = " The last good checkpoint is kept." if self.checkpoint.path.exists() else ""
            raise UserError(
                f"The loss or the weights are no longer finite at step {self.progress.position}."
                f"{kept} Start again with a lower trainer.lr, or with trainer.clip_norm=1."
            )

    def _save(self) -> None:
        if not collectives.is_leader():
            return
        with uninterrupted():
            self._check_finite(self.progress.totals, *self.model.parameters())
            self.checkpoint.save(
                {
                    "objective": self.objective.name,
                    "model": self.model.state_dict(),
                    "optimizers": self.optimizers.state_dict(),
                    "progress": vars(self.progress),
                }
            )
            self.saved_at = time.monotonic()

    def _restore(self) -> None:
        self.progress = Progress()
        if state := collectives.broadcast(self.checkpoint.load):
            self.model.load_state_dict(state["model"])
            self.optimizers.load_state_dict(state["optimizers"])
            self.progress = Progress(**state["progress"])
            step, position = self.checkpoint.step, self.progress.position
            log.info("Resuming %s at step %d of %d.", step, position, self.batches.total)
        elif collectives.world_size() > 1:  # one seed may give other weights on another processor
            self.model.load_state_dict(collectives.broadcast(self._weights_on_host))
        self.progress.totals = self.progress.totals.to(self.device)
        self.batches.start = self.progress.position
        self.saved_at = time.monotonic()
