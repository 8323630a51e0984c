"""A run as a sequence of steps, each of which leaves one file in checkpoints/."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config, StageConfig, TrainerConfig, flatten
from sentilab.data.batches import Examples, ShuffledBatches, training_loader
from sentilab.data.tokens import TokenRows, token_counts
from sentilab.model.fast.heads import PackedClassifier
from sentilab.parallel import collectives
from sentilab.recipes.steps.budget import within_budget
from sentilab.recipes.steps.parent import Parent
from sentilab.recipes.steps.warm_start import start_from_spellings
from sentilab.runs.checkpoints import read_state, write_state
from sentilab.runs.folder import RunFolder
from sentilab.runs.spec import ModelSpec
from sentilab.training.callbacks import (
    CURVE_POINTS,
    Callback,
    Checkpointing,
    EarlyStopping,
    Monitoring,
)
from sentilab.training.load_balancing import LoadBalancing
from sentilab.training.objectives import Objective
from sentilab.training.state import Metrics, derive_seed
from sentilab.training.trainer import Evaluate, Trainer

if TYPE_CHECKING:
    from sentilab.tasks import Task

log = logging.getLogger(__name__)
Tensors = dict[str, Tensor]
FOLLOW_THE_DATA = "epochs", "batch_size", "embedding_lr", "weight_decay", "adversarial", "frozen"
FEW_EPOCHS = 5
CURVE_COST, MIN_CURVE_ROWS = 0.05, 100  # the cost is in tokens, as a share of those that train


def once(run: RunFolder, step: str, make: Callable[[], Any]) -> Any:
    """Made by the leading process, and read back by every process ever after."""
    path = run.checkpoints / f"{step}.pt"
    if collectives.is_leader() and not path.exists():
        write_state(path, {"tensors": make()})
    return collectives.broadcast(lambda: read_state(path)["tensors"])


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
    # A recipe that ends up training on the validation rows calibrates and scores before that.
    calibration: tuple[float, dict[str, Any]] | None = None
    val_logits: np.ndarray | None = None  # also from before that
    seen: TokenRows = field(default_factory=list)  # by the last; a budget may end before the text

    @property
    def class_weights(self) -> np.ndarray:
        sizes = np.bincount(self.train.targets, minlength=len(self.spec.labels))
        balanced = sizes[sizes > 0].mean() / sizes.clip(min=1)
        return balanced if self.config.trainer.class_weights else np.ones(len(sizes))

    def new_model(self) -> nn.Module:
        torch.manual_seed(derive_seed(self.config.seed, "weights"))
        model = self.spec.build()
        inheriting = self.parent and self.config.init_weights
        if self.parent and inheriting:
            self.parent.load_pretrained_weights(model, self.spec.labels)
        if self.spec.config.subwords:
            tokenizer, rows = (
                self.spec.tokenizer,
                self.train.tokens + self.val.tokens + self.unlabeled,
            )
            seen = token_counts(rows, tokenizer.vocab_size) > 0
            embedding = cast(PackedClassifier, model).encoder.embedding
            start_from_spellings(embedding, tokenizer.spellings(), seen, fresh=not inheriting)
        return model

    def prepare(self, step: str, make: Callable[[], Tensors]) -> Tensors:
        """A preparation step, with randomness of its own."""

        def seeded() -> Tensors:
            log.info("%s: preparing", step)
            started = time.monotonic()
            torch.manual_seed(derive_seed(self.config.seed, step))
            made = make()
            log.info("%s: done in %.0f s", step, time.monotonic() - started)
            return made

        return once(self.run, step, seeded)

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

    def stage(self, stage: StageConfig) -> TrainerConfig:
        """The settings of a training step before the last."""
        own = {name: value for name, value in vars(stage).items() if value is not None}
        return replace(self.config.trainer, epochs=None, keep="last", patience=None, **own)

    def fit(
        self,
        step: str,
        config: TrainerConfig,
        model: nn.Module,
        examples: Examples,
        objective: Objective | None = None,
    ) -> None:
        """A training step. On the task's own objective, it is validated after each epoch."""
        seed, task = self.config.seed, self.config.task
        for_task = objective is None or getattr(objective, "name", None) == task
        config = within_budget(config, examples.tokens, for_task and self.task.labelled)
        assert config.epochs is not None and config.batch_size is not None
        section = "trainer" if step == "train" else f"steps.{step}"
        self.resolve(section, config, *FOLLOW_THE_DATA)
        if config.frozen and step == "train":
            cast(PackedClassifier, model).encoder.freeze(config.frozen)
        rows = config.batch_size * config.accumulation
        loader = training_loader(examples, rows, config.epochs, derive_seed(seed, step))
        objective = objective or self.task.objective(self, config)
        validating = for_task and self.val
        curve = self._curve(config, examples) if validating else None
        board = self.run.tensorboard if step == "train" else self.run.tensorboard / step
        monitoring = Monitoring(board, curve)
        own = [objective, *self.callbacks]
        if self.spec.config.ffn == "moe":
            own.append(objective := LoadBalancing(objective, monitoring.show))
        callbacks = [
            EarlyStopping(),
            Checkpointing(self.run.checkpoints / f"{step}.pt", self.spec),
            monitoring,
            *(one for one in own if isinstance(one, Callback)),
        ]
        trainer = Trainer(config, self.device, seed, callbacks=callbacks, name=step)
        self.history[step] = trainer.fit(
            model,
            objective,
            loader,
            lambda model: self.task.validate(self, model) if validating else {},
        )
        used = cast(ShuffledBatches, loader.batch_sampler).rows_used()
        self.seen = [examples.tokens[index] for index in used]

    def _curve(self, config: TrainerConfig, examples: Examples) -> Evaluate | None:
        """Where epochs are too few for a curve: on as many validation rows as cost little."""
        if (epochs := config.epochs or 0) >= FEW_EPOCHS:
            return None
        tokens = epochs * sum(min(len(row), config.crop or len(row)) for row in examples.tokens)
        share = CURVE_COST * tokens / CURVE_POINTS / max(1, sum(map(len, self.val.tokens)))
        count = max(MIN_CURVE_ROWS, int(share * len(self.val)))
        rows = np.random.default_rng(0).permutation(len(self.val))[:count]
        sample = Examples([self.val.tokens[row] for row in rows], self.val.targets[rows])
        return partial(self.task.validate, replace(self, val=sample))
