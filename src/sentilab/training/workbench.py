"""A run as a sequence of steps, each of which leaves one file in checkpoints/."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from sentilab import metrics
from sentilab.config import Config, TrainerConfig
from sentilab.data.batches import Examples, training_loader
from sentilab.data.tokens import TokenRows
from sentilab.inference.scoring import compute_logits
from sentilab.runs.checkpoints import Checkpoint, read_state, write_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.saved_model import ModelSpec
from sentilab.training.objectives import Objective
from sentilab.training.trainer import Figures, Trainer, derive_seed

log = logging.getLogger(__name__)
Tensors = dict[str, Tensor]
MAX_BUDGET_EPOCHS = 30
ROW_COST = 128  # in tokens: however short a text is, an update has a fixed price


@dataclass
class Workbench:
    config: Config
    run: RunFolder
    spec: ModelSpec
    device: torch.device
    train: Examples
    val: Examples
    unlabeled: TokenRows
    displayed: Examples | None = None  # test rows, for a curve that decides nothing
    history: dict[str, list[Figures]] = field(default_factory=dict)

    def prepare(self, step: str, make: Callable[[], Tensors]) -> Tensors:
        """A preparation step: made once, and read back ever after."""
        path = self.run.checkpoints / f"{step}.pt"
        if not path.exists():
            log.info("%s: preparing", step)
            started = time.monotonic()
            torch.manual_seed(derive_seed(self.config.seed, step))
            write_state(path, {"tensors": make()})
            log.info("%s: done in %.0f s", step, time.monotonic() - started)
        return read_state(path)["tensors"]

    def fit(
        self,
        step: str,
        config: TrainerConfig,
        model: nn.Module,
        objective: Objective,
        examples: Examples,
    ) -> None:
        """A training step."""
        seed = self.config.seed
        epochs = config.epochs or affordable_epochs(config.token_budget, examples.tokens)
        rows = config.batch_size * config.accumulation
        loader = training_loader(examples, rows, epochs, derive_seed(seed, step))
        checkpoint = Checkpoint(self.run.checkpoints / f"{step}.pt", self.spec)
        curves = self.run.tensorboard if step == "train" else self.run.tensorboard / step
        trainer = Trainer(config, self.device, seed, checkpoint, curves)
        evaluate = self.evaluate if objective.name == "classification" else lambda model: {}
        self.history[step] = trainer.fit(model, objective, loader, evaluate)

    def evaluate(self, model: nn.Module) -> Figures:
        figures = {}
        for name, examples in (("val", self.val), ("test", self.displayed)):
            if examples:
                probabilities = metrics.softmax(compute_logits(model, examples.tokens, name))
                figures[f"{name}_loss"] = metrics.log_loss(probabilities, examples.targets)
                figures[f"{name}_accuracy"] = metrics.accuracy(probabilities, examples.targets)
        return figures


def affordable_epochs(token_budget: int, rows: TokenRows) -> float:
    """Many passes over a small data set, and at least one over a large one."""
    cost = sum(max(len(row), ROW_COST) for row in rows)
    return max(1, min(MAX_BUDGET_EPOCHS, round(token_budget / cost)))
