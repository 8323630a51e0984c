"""Left alone, a router sends ever more tokens to the experts that had them first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from sentilab.model.experts import MixtureOfExperts, Routing, load_balancing_loss
from sentilab.training import collectives
from sentilab.training.callbacks import Callback
from sentilab.training.objectives import Objective, weight_of, with_accuracy
from sentilab.training.trainer import Trainer


class LoadBalancing(Callback):
    """Another objective, plus the load-balancing loss. As a callback, it shows the experts' use."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    @contextmanager
    def during_fit(self, trainer: Trainer) -> Iterator[None]:
        self.weight = trainer.config.load_balancing
        self.layers = [one for one in trainer.model.modules() if isinstance(one, MixtureOfExperts)]
        shape = len(self.layers), len(self.layers[0].experts)
        self.visits = torch.zeros(shape, device=trainer.device)  # since they were last shown
        yield
        self._forget()

    def _forget(self) -> None:
        for layer in self.layers:
            layer.routing = None

    def count(self, batch: Any) -> int:
        return weight_of(batch, self.objective)

    def __call__(self, model: nn.Module, batch: Any, device: torch.device) -> tuple[Tensor, Tensor]:
        self._forget()
        loss, accuracy = with_accuracy(self.objective(model, batch, device))
        idle = Routing(*torch.zeros_like(self.visits[0]).expand(2, -1))  # as without a row
        routings = [layer.routing or idle for layer in self.layers]
        visits = collectives.all_reduce(torch.stack([routing.visits for routing in routings]))
        self.visits += visits
        with torch.autocast(device.type, enabled=False):
            for layer, routing, of_layer in zip(self.layers, routings, visits, strict=True):
                extra = self.weight * load_balancing_loss(routing, of_layer, layer.k)
                loss = loss + (extra - extra.detach())  # its gradient alone: losses still compare
        return loss, accuracy

    def on_step_end(self, trainer: Trainer, batch: Any, totals: Tensor) -> None:
        step = trainer.state.global_step
        if step % trainer.config.log_every == 0 or step == trainer.batches.total:
            for depth, visits in enumerate(self.visits.tolist(), 1):
                if total := sum(visits):
                    shares = enumerate(count / total for count in visits)
                    trainer.log({f"experts_layer_{depth}/{one}": share for one, share in shares})
            self.visits.zero_()
