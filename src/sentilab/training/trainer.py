"""The training loop. It trains any nn.Module, and knows nothing of tasks or recipes."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from sentilab.config import TrainerConfig
from sentilab.data.batches import ShuffledBatches
from sentilab.errors import UserError
from sentilab.training import collectives
from sentilab.training.callbacks import Callback
from sentilab.training.data_parallel import share_weights
from sentilab.training.interrupts import uninterrupted
from sentilab.training.objectives import (
    Objective,
    micro_batches,
    training_metrics,
    weight_of,
    with_accuracy,
)
from sentilab.training.optimizers import Optimizers, schedule_factor
from sentilab.training.state import Epochs, Metrics, TrainState, derive_seed
from sentilab.utils.devices import choose_device, own_generators, uses_bf16

Evaluate = Callable[[nn.Module], Metrics]


class Trainer:
    def __init__(
        self,
        config: TrainerConfig,
        device: torch.device | None = None,
        seed: int = 0,
        *,
        callbacks: Sequence[Callback] = (),
        name: str = "train",
    ) -> None:
        """`name` tells the steps of one run apart, and gives each its own randomness."""
        self.config, self.seed, self.callbacks, self.name = config, seed, callbacks, name
        self.device = device or choose_device(config.device)
        self.bf16 = uses_bf16(config.precision, self.device)

    def fit(
        self,
        model: nn.Module,
        objective: Objective,
        loader: Iterable[Any],
        evaluate: Evaluate = lambda model: {},
    ) -> list[Metrics]:
        """Train to the end, and return each epoch's metrics, with those of `evaluate`."""
        self.model, self.objective, self.evaluate = model.to(self.device), objective, evaluate
        self.optimizers = Optimizers(model, self.config)
        self.state = TrainState(totals=torch.zeros(3, device=self.device))
        whole_step = isinstance(loader, ShuffledBatches)  # which spans its epochs already
        self.batches: Any = loader if whole_step else Epochs(loader, self.config.epochs, self.seed)
        share_weights(model)
        with own_generators(), ExitStack() as stack:
            for callback in self.callbacks:
                stack.enter_context(callback.during_fit(self))  # a checkpoint may restore the state
            self._end_epoch_if_due()  # an interrupt may have cut the last evaluation short
            for batch in self.batches:
                if any(callback.should_stop(self) for callback in self.callbacks):
                    break
                with uninterrupted():
                    totals = self._update(batch)
                if self.state.global_step % self.config.log_every == 0:
                    self.check_finite(self.state.totals)
                for callback in self.callbacks:
                    callback.on_step_end(self, batch, totals)
                self._end_epoch_if_due()
        return self.state.history

    def _update(self, batch: Any) -> Tensor:
        """One optimiser step. Nothing here reads a value back from the device."""
        seed = derive_seed(self.seed, self.name, step := self.state.global_step)
        if not self.model.training:
            self.model.train()
        totals = torch.zeros(3, device=self.device)
        parts = micro_batches(batch, self.config)  # several when accumulating gradients
        weights = [weight_of(part, self.objective) for part in parts]
        for number, (part, weight) in enumerate(zip(parts, weights, strict=True)):
            torch.manual_seed(seed + number)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                loss, accuracy = with_accuracy(self.objective(self.model, part, self.device))
            if loss.requires_grad:  # a short batch may leave this process without a row
                (loss * (weight / sum(weights))).backward()
                self.optimizers.set_aside()
            totals += torch.stack([loss.detach(), accuracy, torch.ones_like(accuracy)]) * weight
        collectives.all_reduce(totals[:2])
        self.optimizers.step(schedule_factor(self.config, step, self.batches.total))
        self.state.totals += totals
        self.state.global_step += 1
        return totals

    def _end_epoch_if_due(self) -> None:
        state, step, per_epoch = self.state, self.state.global_step, self.batches.per_epoch
        at_an_end = step % per_epoch == 0 or step == self.batches.total
        if not at_an_end or math.ceil(step / per_epoch) == len(state.history):
            return
        self.check_finite(state.totals)
        scores = training_metrics(state.totals) | self.evaluate(self.model)
        for callback in self.callbacks:
            scores |= callback.epoch_metrics(self)
        self.check_finite(torch.tensor(list(scores.values())))
        with uninterrupted():
            state.history.append({"epoch": step / per_epoch, "position": step} | scores)
            state.totals.zero_()
            for callback in self.callbacks:
                callback.on_epoch_end(self, scores)

    def check_finite(self, *tensors: Tensor) -> None:
        if not all(tensor.sum().isfinite() for tensor in tensors):
            raise UserError(
                f"The loss or the weights are no longer finite at step {self.state.global_step}. "
                "Any earlier checkpoint is kept. "
                "Start again with a lower trainer.lr, or with trainer.clip_norm=1."
            )
