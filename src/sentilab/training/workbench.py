"""A run as a sequence of steps, each of which leaves one file in checkpoints/."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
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
from sentilab.training.budget import within_budget
from sentilab.training.objectives import Objective
from sentilab.training.trainer import Figures, Trainer, derive_seed

log = logging.getLogger(__name__)
Tensors = dict[str, Tensor]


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

    @property
    def class_weights(self) -> np.ndarray:
        sizes = np.bincount(self.train.targets)
        return sizes.mean() / sizes if self.config.trainer.class_weights else np.ones(len(sizes))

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
        rows = config.batch_size * config.accumulation
        classifying = objective.name == "classification"
        config = within_budget(config, examples.tokens, classifying)
        loader = training_loader(examples, rows, config.epochs or 1, derive_seed(seed, step))
        checkpoint = Checkpoint(self.run.checkpoints / f"{step}.pt", self.spec)
        curves = self.run.tensorboard if step == "train" else self.run.tensorboard / step
        trainer = Trainer(config, self.device, seed, checkpoint, curves)
        evaluate = self.evaluate if classifying else lambda model: {}
        self.history[step] = trainer.fit(model, objective, loader, evaluate)

    def evaluate(self, model: nn.Module) -> Figures:
        figures = {}
        for name, examples in (("val", self.val), ("test", self.displayed)):
            if examples:
                probabilities = metrics.softmax(compute_logits(model, examples.tokens, name))
                figures[f"{name}_loss"] = metrics.log_loss(probabilities, examples.targets)
                figures[f"{name}_accuracy"] = metrics.accuracy(probabilities, examples.targets)
        return figures
