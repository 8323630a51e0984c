"""The Trainer runs the training loop for any PyTorch module, on batches from a DataLoader."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from sentilab.config import TrainerConfig
from sentilab.errors import UserError
from sentilab.training.callbacks import Callback
from sentilab.training.interrupts import defer_interrupts
from sentilab.training.objectives import (
    Objective,
    loss_and_accuracy,
    loss_weight,
    micro_batches,
    training_metrics,
)
from sentilab.training.optimizers import Optimizers, schedule_factor
from sentilab.training.state import Epochs, Metrics, TrainState, derive_seed
from sentilab.utils.devices import choose_device, preserve_random_state, uses_bf16

Evaluate = Callable[[nn.Module], Metrics]


class Trainer:
    """The Trainer takes one optimiser step for each batch, and evaluates after each epoch.

    Everything else, such as saving checkpoints and drawing curves, is left to its callbacks.
    """

    def __init__(
        self,
        config: TrainerConfig,
        device: torch.device | None = None,
        seed: int = 0,
        *,
        callbacks: Sequence[Callback] = (),
        name: str = "train",
    ) -> None:
        """Set up a Trainer. Its `name` labels the progress bar, and is mixed into the seed."""
        self.config, self.seed, self.callbacks, self.name = config, seed, callbacks, name
        self.device = device or choose_device(config.device)
        self.bf16 = uses_bf16(config.precision, self.device)

    def fit(
        self,
        model: nn.Module,
        objective: Objective,
        loader: DataLoader[Any],
        evaluate: Evaluate = lambda model: {},
    ) -> list[Metrics]:
        """Train the model in place, and return the metrics of each epoch.

        `objective` computes the loss on a batch. `evaluate` is called after each epoch, and the
        metrics that it returns are added to that epoch's training metrics.
        """
        self.model, self.objective, self.evaluate = model.to(self.device), objective, evaluate
        self.optimizers = Optimizers(model, self.config)
        self.state = TrainState(totals=torch.zeros(3, device=self.device))
        self.batches = Epochs(loader, self.config.epochs, self.seed, self.config.max_steps)
        with preserve_random_state(), ExitStack() as stack:
            for callback in self.callbacks:  # A checkpoint callback may restore the state here.
                stack.enter_context(callback.during_fit(self))
            self._end_epoch_if_due()  # A resumed run may have been stopped while it evaluated.
            for batch in self.batches:
                if any(callback.should_stop(self) for callback in self.callbacks):
                    break
                with defer_interrupts():  # Ctrl-C waits, so no checkpoint holds half a step.
                    totals = self._update(batch)
                if self.state.global_step % self.config.log_every == 0:
                    self.check_finite(self.state.totals)
                for callback in self.callbacks:
                    callback.on_step_end(self, batch, totals)
                self._end_epoch_if_due()
        return self.state.history

    def _update(self, batch: Any) -> Tensor:
        """Take one optimiser step, and return the batch's totals of loss, correct guesses and rows.

        No value is read back from the device here, since that would make the CPU wait for a GPU.
        """
        step = self.state.global_step
        seed = derive_seed(self.seed, self.name, step)
        if not self.model.training:
            self.model.train()
        totals = torch.zeros(3, device=self.device)
        parts = micro_batches(batch, self.config)  # There is one, unless gradients accumulate.
        weights = [loss_weight(part, self.objective) for part in parts]
        for number, (part, weight) in enumerate(zip(parts, weights, strict=True)):
            torch.manual_seed(seed + number)  # A resumed run then draws the same dropout masks.
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                loss, accuracy = loss_and_accuracy(self.objective(self.model, part, self.device))
            if loss.requires_grad:  # An objective may find nothing to learn from in a batch.
                (loss * (weight / sum(weights))).backward()
                self.optimizers.collect_sparse_gradients()
            totals += torch.stack([loss.detach(), accuracy, torch.ones_like(accuracy)]) * weight
        for callback in self.callbacks:
            callback.on_backward_end(self, totals)
        is_logged = (step + 1) % self.config.log_every == 0 or self.batches.ends_epoch(step + 1)
        self.optimizers.step(schedule_factor(self.config, step, self.batches.total), is_logged)
        self.state.totals += totals
        self.state.global_step += 1
        return totals

    def _end_epoch_if_due(self) -> None:
        """Evaluate the model and record the metrics, if an epoch has just ended."""
        state, step, per_epoch = self.state, self.state.global_step, self.batches.per_epoch
        is_recorded = math.ceil(step / per_epoch) == len(state.history)
        if is_recorded or not self.batches.ends_epoch(step):
            return
        self.check_finite(state.totals)
        scores = training_metrics(state.totals) | self.evaluate(self.model)
        for callback in self.callbacks:
            scores |= callback.epoch_metrics(self)
        scores = {name: float(score) for name, score in scores.items()}
        self.check_finite(torch.tensor(list(scores.values())))
        with defer_interrupts():
            state.history.append({"epoch": step / per_epoch, "position": step} | scores)
            state.totals.zero_()
            for callback in self.callbacks:
                callback.on_epoch_end(self, scores)

    def log(self, scores: Metrics) -> None:
        """Pass metrics of the current step to the callbacks, which may draw them in TensorBoard."""
        for callback in self.callbacks:
            callback.on_log(self, scores)

    def check_finite(self, *tensors: Tensor) -> None:
        """Stop training with advice if any of the tensors holds NaN or infinity."""
        if not all(tensor.sum().isfinite() for tensor in tensors):
            raise UserError(
                f"The loss or the weights are no longer finite at step {self.state.global_step}. "
                "Any earlier checkpoint is kept. "
                "Start again with a lower trainer.lr, or with trainer.clip_norm=1."
            )
