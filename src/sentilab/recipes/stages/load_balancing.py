"""This module adds the load-balancing loss to the objective of a mixture-of-experts model.

Without that loss, a router sends more and more tokens to the experts that it favoured first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from sentilab.model.experts import MixtureOfExperts, Routing, load_balancing_loss
from sentilab.parallel import collectives
from sentilab.training.callbacks import Callback
from sentilab.training.objectives import Objective, loss_and_accuracy, loss_weight
from sentilab.training.trainer import Trainer


class LoadBalancing(Callback):
    """This objective wraps another objective, and adds the load-balancing loss to it.

    It is also a callback, which logs each expert's share of the tokens.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    @contextmanager
    def during_fit(self, trainer: Trainer) -> Iterator[None]:
        self.weight = trainer.config.load_balancing
        self.layers = [
            part for part in trainer.model.modules() if isinstance(part, MixtureOfExperts)
        ]
        shape = len(self.layers), len(self.layers[0].experts)
        # This counts each expert's tokens since the shares were last logged.
        self.visits = torch.zeros(shape, device=trainer.device)
        yield
        self._clear_routings()

    def _clear_routings(self) -> None:
        for layer in self.layers:
            layer.routing = None

    def count(self, batch: Any) -> int:
        """Return the number of items in the batch that the wrapped objective averages over."""
        return loss_weight(batch, self.objective)

    def __call__(self, model: nn.Module, batch: Any, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the wrapped objective's loss and accuracy, with the balancing gradient added."""
        self._clear_routings()
        loss, accuracy = loss_and_accuracy(self.objective(model, batch, device))
        # A layer has no routing if this process got no row of the batch.
        idle = Routing(*torch.zeros_like(self.visits[0]).expand(2, -1))
        routings = [layer.routing or idle for layer in self.layers]
        visits = collectives.all_reduce(torch.stack([routing.visits for routing in routings]))
        self.visits += visits
        with torch.autocast(device.type, enabled=False):
            for layer, routing, layer_visits in zip(self.layers, routings, visits, strict=True):
                extra = self.weight * load_balancing_loss(routing, layer_visits, layer.k)
                # Only the gradient is added, so the logged loss stays comparable across models.
                loss = loss + (extra - extra.detach())
        return loss, accuracy

    def on_step_end(self, trainer: Trainer, batch: Any, totals: Tensor) -> None:
        step = trainer.state.global_step
        if step % trainer.config.log_every == 0 or step == trainer.batches.total:
            for depth, visits in enumerate(self.visits.tolist(), 1):
                if total := sum(visits):
                    shares = enumerate(count / total for count in visits)
                    trainer.log(
                        {f"experts_layer_{depth}/{expert}": share for expert, share in shares}
                    )
            self.visits.zero_()
