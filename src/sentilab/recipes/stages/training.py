"""This module runs the Trainer for every stage of a recipe that trains by gradient descent."""

import logging

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from sentilab.config import Config, LsaConfig, TrainerConfig, keys_like
from sentilab.config.schema import ENSEMBLE_KEYS
from sentilab.data.batches import ShuffledBatchSampler, TextDataset, collate
from sentilab.data.tokens import Examples
from sentilab.ensemble.linear.lsa import ngram_vectors
from sentilab.model.ngrams import LsaEmbedding
from sentilab.model.transformer import Transformer
from sentilab.parallel.sharing import distributed_logits
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages.budget import apply_budget
from sentilab.recipes.stages.load_balancing import LoadBalancing
from sentilab.recipes.stages.validation_curve import ValidationCurve
from sentilab.recipes.store import Store
from sentilab.runs.spec import ModelSpec
from sentilab.tasks.task import LabelledTask
from sentilab.training.callbacks import (
    Callback,
    EarlyStopping,
)
from sentilab.training.objectives import Objective
from sentilab.training.scoring import Validation
from sentilab.training.state import Metrics, derive_seed
from sentilab.training.trainer import Trainer

log = logging.getLogger(__name__)

# A classifier's head reads the first set of keys, and training on labels reads the second.
HEAD_SETTINGS = keys_like("model.pooling*", "model.head")
LABEL_SETTINGS = keys_like(
    "trainer.token_masking",
    "trainer.crop",
    "trainer.snippets",
    "trainer.label_smoothing",
    "trainer.adversarial*",
)
# These keys are read whenever a Transformer trains.
STACK_SETTINGS = keys_like("model.*", "trainer.*") - HEAD_SETTINGS - LABEL_SETTINGS
STACK_SETTINGS -= ENSEMBLE_KEYS | {"model.context", "trainer.minutes"}

DATA_DEPENDENT_SETTINGS = "epochs", "batch_size", "weight_decay", "adversarial", "frozen"
LSA_NGRAMS, LSA_ITERATIONS = 250_000, 6


class ClassifierScores:
    """This callable returns a classifier's metrics on the examples of one split.

    It keeps the latest logits, since a large model would take long to compute them again.
    """

    def __init__(self, task: LabelledTask, split: str = "val") -> None:
        self.task, self.split = task, split
        self.latest: tuple[Examples, np.ndarray] | None = None

    def __call__(self, model: nn.Module, examples: Examples) -> Metrics:
        logits = distributed_logits(model, examples.tokens, self.split)
        self.latest = examples, logits
        answers = self.task.answers(self.task.outputs(logits), examples.targets)
        return answers.scores(self.split)

    def cached_logits(self, examples: Examples) -> torch.Tensor | None:
        """Return the logits of the latest call if it scored these examples, or else None."""
        if self.latest and self.latest[0] is examples:
            return torch.from_numpy(self.latest[1])
        return None


def new_model(spec: ModelSpec, data: TokenizedData, config: Config) -> nn.Module:
    """Build the model that `spec` describes, and initialise its weights.

    A weight that the starting point has is copied, and the others are random. A wholly new model
    gets its fixed n-gram vectors, if it has any, from latent semantic analysis (LSA) of the texts.
    """
    torch.manual_seed(derive_seed(config.seed, "weights"))
    model = spec.build()
    data.start.load_into(model, spec.labels)
    if (width := spec.config.lsa_width) and not data.start.has_weights:
        texts = data.train.tokens + data.unlabeled
        log.info("Finding n-gram vectors in %d texts.", len(texts))
        keys, vectors = ngram_vectors(texts, LsaConfig(width, LSA_NGRAMS, LSA_ITERATIONS))
        for part in model.modules():
            if isinstance(part, LsaEmbedding):
                part.table.load_state_dict({"keys": keys, "weight": vectors})
    return model


def train_model(
    stage: str,
    model: nn.Module,
    objective: Objective,
    examples: Examples,
    training: TrainerConfig,
    store: Store,
    spec: ModelSpec,
    validation: Validation | None = None,
) -> Record:
    """Train a model for one stage of a recipe, and return the stage's record.

    `stage` names the checkpoint file, and the last stage of a recipe is called "train". `spec`
    describes the model, and is saved in the checkpoint. Null settings in `training` are worked out
    from the examples.
    """
    training = apply_budget(training, examples.tokens, labelled=bool(spec.labels))
    if training.frozen and stage == "train":
        stack = next(part for part in model.modules() if isinstance(part, Transformer))
        stack.freeze(training.frozen)

    sampler = batch_sampler(stage, examples, training, store)
    loader = DataLoader(TextDataset(examples), batch_sampler=sampler, collate_fn=collate)

    callbacks = [
        EarlyStopping(),
        store.checkpointing(stage, spec),
        store.monitoring(stage),
        ValidationCurve(spec.config),
    ]
    if isinstance(objective, Callback):
        callbacks.append(objective)
    if spec.config.ffn == "moe":
        callbacks.append(objective := LoadBalancing(objective))
    callbacks += store.callbacks_for(spec)

    trainer = Trainer(training, seed=store.seed, callbacks=callbacks, name=stage)
    history = trainer.fit(model, objective, loader, validation or (lambda _: {}))
    return stage_record(stage, history, training)


def batch_sampler(
    stage: str, examples: Examples, training: TrainerConfig, store: Store
) -> ShuffledBatchSampler:
    """Return the sampler that orders one stage's examples into batches."""
    return ShuffledBatchSampler(
        len(examples), training.rows_per_step, derive_seed(store.seed, stage)
    )


def stage_record(stage: str, history: list[Metrics], training: TrainerConfig) -> Record:
    """Return a stage's entry for result.json: its metrics, and the settings that it used."""
    section = "trainer" if stage == "train" else f"steps.{stage}"
    resolved = {f"{section}.{name}": getattr(training, name) for name in DATA_DEPENDENT_SETTINGS}
    if training.max_steps and history[-1]["position"] < training.max_steps:
        log.warning(
            "Training ended before trainer.max_steps. For more steps, raise trainer.epochs."
        )
    return Record({stage: history}, resolved)
