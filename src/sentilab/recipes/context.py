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
from sentilab.data.batches import Examples, ShuffledBatches, training_loader
from sentilab.data.tokens import TokenRows
from sentilab.parallel import collectives
from sentilab.recipes.budget import within_budget
from sentilab.recipes.parent import Parent
from sentilab.runs.checkpoints import Checkpoint, read_state, write_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.saved_model import ModelSpec
from sentilab.training.data_parallel import shared_logits
from sentilab.training.objectives import Objective
from sentilab.training.trainer import Evaluate, Metrics, Trainer, derive_seed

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
    history: dict[str, list[Metrics]] = field(default_factory=dict)
    parent: Parent | None = None

    @property
    def class_weights(self) -> np.ndarray:
        sizes = np.bincount(self.train.targets)
        return sizes.mean() / sizes if self.config.trainer.class_weights else np.ones(len(sizes))

    def new_model(self) -> nn.Module:
        torch.manual_seed(derive_seed(self.config.seed, "weights"))
        model = self.spec.build()
        if self.parent and self.config.init_weights:
            self.parent.load_pretrained_weights(model, self.spec.labels)
        return model

    def prepare(self, step: str, make: Callable[[], Tensors]) -> Tensors:
        """A preparation step: made once, by the leading process, and read back ever after."""
        return collectives.broadcast(lambda: self._prepared(step, make))

    def _prepared(self, step: str, make: Callable[[], Tensors]) -> Tensors:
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
        evaluate: Evaluate = lambda model: {},
    ) -> ShuffledBatches:
        """A training step. A classifier is evaluated on the bench's own rows."""
        seed = self.config.seed
        rows = config.batch_size * config.accumulation
        classifying = objective.name == "classification"
        config = within_budget(config, examples.tokens, classifying)
        assert config.epochs is not None
        loader = training_loader(examples, rows, config.epochs, derive_seed(seed, step))
        checkpoint = Checkpoint(self.run.checkpoints / f"{step}.pt", self.spec)
        curves = self.run.tensorboard if step == "train" else self.run.tensorboard / step
        trainer = Trainer(config, self.device, seed, checkpoint, curves)
        evaluate = self.evaluate if classifying else evaluate
        self.history[step] = trainer.fit(model, objective, loader, evaluate)
        return trainer.batches

    def evaluate(self, model: nn.Module) -> Metrics:
        scores = {}
        for name, examples in (("val", self.val), ("test", self.displayed)):
            if examples:
                probabilities = metrics.softmax(shared_logits(model, examples.tokens, name))
                scores[f"{name}_loss"] = metrics.log_loss(probabilities, examples.targets)
                scores[f"{name}_accuracy"] = metrics.accuracy(probabilities, examples.targets)
        return scores
