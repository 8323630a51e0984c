"""One training step of a run: the Trainer, with a checkpoint, curves and validation."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import nn

from sentilab.config import Config, LsaConfig, ModelConfig, StageConfig, TrainerConfig, keys_like
from sentilab.data.batches import ShuffledBatches
from sentilab.data.tokens import Examples
from sentilab.linear.lsa import ngram_vectors
from sentilab.model.embedding import LsaEmbedding
from sentilab.model.ensemble import Ensemble
from sentilab.model.transformer import Transformer
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.steps.budget import tokens_a_pass, within_budget
from sentilab.recipes.store import Store
from sentilab.runs.spec import ModelSpec
from sentilab.tasks.task import LabelledTask
from sentilab.training.callbacks import (
    CURVE_POINTS,
    Callback,
    Checkpointing,
    EarlyStopping,
    Monitoring,
)
from sentilab.training.data_parallel import shared_logits
from sentilab.training.load_balancing import LoadBalancing
from sentilab.training.objectives import Objective
from sentilab.training.state import Metrics, derive_seed
from sentilab.training.trainer import Evaluate, Trainer

log = logging.getLogger(__name__)

# Read by a classifier's head, and by training it on labels.
HEAD_SETTINGS = keys_like("model.pooling*", "model.head")
LABEL_SETTINGS = keys_like(
    "trainer.token_masking",
    "trainer.crop",
    "trainer.snippets",
    "trainer.label_smoothing",
    "trainer.adversarial*",
)
# Read whenever a Transformer trains.
STACK_SETTINGS = keys_like("model.*", "trainer.*") - HEAD_SETTINGS - LABEL_SETTINGS
STACK_SETTINGS -= {"model.pair_window", "model.gate", "model.student", "model.doubt"}
STACK_SETTINGS -= {"model.context", "trainer.minutes"}

FOLLOW_THE_DATA = "epochs", "batch_size", "weight_decay", "adversarial", "frozen"
FEW_EPOCHS = 5
LSA_NGRAMS, LSA_ITERATIONS = 250_000, 6
CURVE_COST, MIN_CURVE_ROWS = 0.05, 100  # the cost is in tokens, as a share of those that train
COSTLY_CURVE = 5e11  # tokens x weights, which take a CPU about ten seconds


@dataclass(frozen=True)
class Validation:
    rows: Examples
    score: Callable[[nn.Module, Examples], Metrics]

    def __call__(self, model: nn.Module) -> Metrics:
        return self.score(model, self.rows) if self.rows else {}


class ClassifierScores:
    """It keeps its latest logits, which from a large model are costly to make again."""

    def __init__(self, task: LabelledTask, split: str = "val") -> None:
        self.task, self.split = task, split
        self.latest: tuple[Examples, np.ndarray] | None = None

    def __call__(self, model: nn.Module, examples: Examples) -> Metrics:
        logits = shared_logits(model, examples.tokens, self.split)
        self.latest = examples, logits
        answers = self.task.answers(self.task.probabilities(logits), examples.targets)
        return answers.scores(self.split)

    def latest_on(self, examples: Examples) -> torch.Tensor | None:
        if self.latest and self.latest[0] is examples:
            return torch.from_numpy(self.latest[1])
        return None


def new_model(spec: ModelSpec, data: TokenizedData, config: Config) -> nn.Module:
    """With random weights, but for its LSA vectors and those that the parent has."""
    torch.manual_seed(derive_seed(config.seed, "weights"))
    model = spec.build()
    if data.parent:
        members = model.members if isinstance(model, Ensemble) else {"transformer": model}
        for name, member in members.items():
            data.parent.load_into(member, name, spec.labels)
    elif width := spec.config.lsa_width:
        texts = data.train.tokens + data.unlabeled
        log.info("Finding n-gram vectors in %d texts.", len(texts))
        keys, vectors = ngram_vectors(texts, LsaConfig(width, LSA_NGRAMS, LSA_ITERATIONS))
        for part in model.modules():
            if isinstance(part, LsaEmbedding):
                part.table.load_state_dict({"keys": keys, "weight": vectors})
    return model


def stage_settings(trainer: TrainerConfig, stage: StageConfig) -> TrainerConfig:
    """Those of a training step before the last."""
    given = {name: value for name, value in vars(stage).items() if value is not None}
    return replace(trainer, epochs=None, keep="last", patience=None, **given)


def train_step(
    step: str,
    model: nn.Module,
    objective: Objective,
    examples: Examples,
    training: TrainerConfig,
    store: Store,
    spec: ModelSpec,
    validation: Validation | None = None,
) -> Record:
    """Trains `model`, which `spec` describes. A run's last step is called "train"."""
    training = within_budget(training, examples.tokens, labelled=bool(spec.labels))
    if training.frozen and step == "train":
        stack = next(part for part in model.modules() if isinstance(part, Transformer))
        stack.freeze(training.frozen)

    board = store.folder.tensorboard if step == "train" else store.folder.tensorboard / step
    monitoring = Monitoring(board, _curve(validation, training, examples, spec.config))
    callbacks = [EarlyStopping(), Checkpointing(store.file(step), spec), monitoring]
    if isinstance(objective, Callback):
        callbacks.append(objective)
    if spec.config.ffn == "moe":
        callbacks.append(objective := LoadBalancing(objective, monitoring.show))
    trainer = Trainer(
        training, seed=store.seed, callbacks=[*callbacks, *store.callbacks], name=step
    )
    batches = batches_for(step, examples, training, store)
    history = trainer.fit(model, objective, batches, validation or (lambda _: {}))

    section = "trainer" if step == "train" else f"steps.{step}"
    resolved = {f"{section}.{name}": getattr(training, name) for name in FOLLOW_THE_DATA}
    return Record({step: history}, resolved)


def batches_for(
    step: str, examples: Examples, training: TrainerConfig, store: Store
) -> ShuffledBatches:
    rows = cast(int, training.batch_size) * training.accumulation
    epochs = cast(float, training.epochs)
    return ShuffledBatches(examples, rows, epochs, derive_seed(store.seed, step))


def _curve(
    validation: Validation | None, training: TrainerConfig, examples: Examples, model: ModelConfig
) -> Evaluate | None:
    """Where epochs are too few for a curve: on as many validation rows as cost little."""
    epochs = training.epochs or 0
    if validation is None or not validation.rows or epochs >= FEW_EPOCHS:
        return None
    rows, tokens = validation.rows, epochs * tokens_a_pass(training, examples.tokens)
    share = CURVE_COST * tokens / CURVE_POINTS / max(1, sum(map(len, rows.tokens)))
    count = max(MIN_CURVE_ROWS, int(share * len(rows)))
    sample = rows.take(np.random.default_rng(0).permutation(len(rows))[:count])
    scored = CURVE_POINTS * sum(map(len, sample.tokens))
    if scored > 2 * CURVE_COST * tokens and scored * model.block_parameters > COSTLY_CURVE:
        return None
    return replace(validation, rows=sample)
