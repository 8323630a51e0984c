"""A run as a sequence of steps, each of which leaves one file in checkpoints/."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config, TrainerConfig, flatten
from sentilab.data.batches import Examples, ShuffledBatches, training_loader
from sentilab.data.tokens import TokenRows
from sentilab.parallel import collectives
from sentilab.recipes.steps.budget import within_budget
from sentilab.recipes.steps.parent import Parent
from sentilab.runs.checkpoints import read_state, write_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.saved_model import ModelSpec
from sentilab.training.callbacks import Callback, Checkpointing, EarlyStopping, Monitoring
from sentilab.training.objectives import Objective
from sentilab.training.state import Metrics, derive_seed
from sentilab.training.trainer import Trainer

if TYPE_CHECKING:
    from sentilab.tasks import Task

log = logging.getLogger(__name__)
Tensors = dict[str, Tensor]


@dataclass
class RunContext:
    """What a recipe works with. It holds no test row."""

    config: Config
    run: RunFolder
    spec: ModelSpec
    device: torch.device
    task: "Task"
    train: Examples
    val: Examples
    unlabeled: TokenRows
    parent: Parent | None = None
    callbacks: Sequence[Callback] = ()
    # The record of the steps so far.
    history: dict[str, list[Metrics]] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)
    seen: TokenRows = field(default_factory=list)  # by the last; a budget may end before the text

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
        path = self.run.checkpoints / f"{step}.pt"
        if collectives.is_leader() and not path.exists():
            log.info("%s: preparing", step)
            started = time.monotonic()
            torch.manual_seed(derive_seed(self.config.seed, step))
            write_state(path, {"tensors": make()})
            log.info("%s: done in %.0f s", step, time.monotonic() - started)
        return collectives.broadcast(lambda: read_state(path)["tensors"])

    def resolve(self, section: str, used: Any, *names: str) -> None:
        """Record the settings that follow the data, and say where they are not as asked."""
        asked = flatten(self.config)
        for name in names:
            value = self.resolved[key := f"{section}.{name}"] = getattr(used, name)
            if asked.get(key) not in (None, value):
                log.info(
                    "%s is %s for this data, in place of %s.", key, round(value, 6), asked[key]
                )

    def record(self, step: str, **scores: float) -> None:
        """For a step that has no epochs."""
        self.history[step] = [scores]

    def fit(
        self,
        step: str,
        config: TrainerConfig,
        model: nn.Module,
        examples: Examples,
        objective: Objective | None = None,
    ) -> None:
        """A training step: on the task's objective, validated each epoch, or on one of its own."""
        seed, for_task = self.config.seed, objective is None
        config = within_budget(config, examples.tokens, for_task and self.task.labelled)
        assert config.epochs is not None
        section = "trainer" if step == "train" else f"steps.{step}"
        self.resolve(section, config, "epochs", "embedding_lr", "weight_decay")
        rows = config.batch_size * config.accumulation
        loader = training_loader(examples, rows, config.epochs, derive_seed(seed, step))
        callbacks = [
            EarlyStopping(),
            Checkpointing(self.run.checkpoints / f"{step}.pt", self.spec),
            Monitoring(self.run.tensorboard if step == "train" else self.run.tensorboard / step),
            *self.callbacks,
        ]
        trainer = Trainer(config, self.device, seed, callbacks=callbacks, name=step)
        self.history[step] = trainer.fit(
            model,
            objective or self.task.objective(self, config),
            loader,
            lambda model: self.task.validate(self, model) if for_task and self.val else {},
        )
        used = cast(ShuffledBatches, loader.batch_sampler).rows_used()
        self.seen = [examples.tokens[index] for index in used]
