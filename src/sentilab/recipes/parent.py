"""This module loads the parent, which is the model that a run with `init_from` starts from.

The parent comes from an earlier run or is a published model. The new run is its child. A child that
keeps the parent's task and classes is called an update.
"""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from sentilab.config import Config, ModelConfig
from sentilab.data.corpus import Rows
from sentilab.data.labels import label_key
from sentilab.data.splits import Splits
from sentilab.data.tokens import TextTokenizer
from sentilab.data.vocabulary import adapt_published
from sentilab.inference.predictor import Predictor
from sentilab.published.source import is_published
from sentilab.published.weights import POSITIONS
from sentilab.runs.checkpoints import (
    load_checkpoint_model,
    read_state,
    spec_from_state,
    write_state,
)
from sentilab.runs.folder import RunFolder
from sentilab.runs.loading import load_any_model
from sentilab.runs.spec import ModelSpec
from sentilab.tasks.task import MetricFields
from sentilab.training import collectives
from sentilab.utils.devices import choose_device

log = logging.getLogger(__name__)

PARENT_FILE = "parent.pt"


@dataclass
class Parent:
    """A Parent holds the description and the weights of the model that a run starts from."""

    spec: ModelSpec
    # Even a lone model's weights are named as in an ensemble: "members.NAME.PARAMETER".
    weights: dict[str, Tensor]
    keeps_labels: bool  # This is the child's `init_labels` setting.
    has_same_task: bool
    origin: str | None  # This is a published model's folder, or its hub id and revision.

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> "Parent":
        """Load the model that `init_from` names, through a copy in the run's checkpoints folder.

        The copy lets the run resume even if the original is changed or deleted.
        """

        def read_copy() -> dict[str, Any]:
            path = run.checkpoints / PARENT_FILE
            if not path.exists():
                spec, model = load_any_model(source := Path(str(config.init_from)))
                origin = spec.trained_on if is_published(source) else None
                if origin:
                    adapt_published(spec.tokenizer.backend, config.data)
                write_state(path, {"model": model.state_dict(), "origin": origin}, spec)
            return read_state(path)

        state = collectives.broadcast(read_copy)
        spec, weights = spec_from_state(state), state["model"]
        if len(spec.members) < 2 and not spec.ood_penalty:
            lone = min(spec.members, default="transformer")
            weights = {f"members.{lone}.{name}": tensor for name, tensor in weights.items()}
        return cls(spec, weights, config.init_labels, spec.task == config.task, state.get("origin"))

    def tokenizer(self, config: Config) -> TextTokenizer:
        """Return a tokenizer with the parent's vocabulary and the child's truncation settings."""
        data, backend = config.data, self.spec.tokenizer.backend
        return TextTokenizer(backend, data.max_length, data.truncation, data.keep_padding)

    def architecture(self, config: ModelConfig, classes: int) -> ModelConfig:
        """Return `config` with the parent's values for the sizes that depend on the data.

        The child keeps the parent's gate only if it has exactly two `classes`.
        """
        kept = ["ngram_buckets", "ngram_width", "lsa_width", "window"]
        if self.linear_weights():
            kept.append("pair_window")
        config = replace(config, **{name: getattr(self.spec.config, name) for name in kept})
        gate = "gate" in self.spec.members and classes == 2
        return replace(config, gate=gate, student=gate and "student" in self.spec.members)

    def known_classes(self, labels: list[str]) -> list[str]:
        """Return the parent's classes if a child with these labels keeps them, or else [].

        Two or more labels that are all new to the parent mean a different task. A single new label
        cannot be a task by itself, so it is added to the parent's classes.
        """
        shared = set(map(label_key, labels)) & set(map(label_key, self.spec.labels))
        keeps = self.keeps_labels and self.has_same_task and (shared or len(labels) == 1)
        return self.spec.labels if keeps else []

    def class_shares(self, labels: list[str]) -> np.ndarray:
        """Return each class's share of the parent's rows, for a child that keeps those classes.

        A class without a recorded share, such as a new class, counts as being of average size.
        """
        known = self.spec.class_shares or [1.0]
        shares = np.pad(known, (0, len(labels) - len(known)), "mean")
        return shares / shares.sum()

    def part_weights(self, *parts: str) -> dict[str, Tensor]:
        """Return the weights of the first of `parts` that the parent has, or {} if it has none.

        Names lose their prefix: under "members.linear", "members.linear.bias" becomes "bias".
        """
        for prefix in (f"{part}." for part in parts):
            if names := [name for name in self.weights if name.startswith(prefix)]:
                return {name.removeprefix(prefix): self.weights[name] for name in names}
        return {}

    def linear_weights(self) -> dict[str, Tensor]:
        """Return the weights of the parent's linear model, whether it is a member or in a gate."""
        return self.part_weights("members.linear", "members.gate.linear")

    def load_into(self, model: nn.Module, member: str, labels: list[str]) -> None:
        """Copy every weight that the parent and `model` both have into `model`.

        `member` is the model's name in its ensemble. Of the head, only the rows of the classes that
        the child keeps are copied.
        """
        ours, known = model.state_dict(), self.known_classes(labels)
        theirs = self.part_weights(f"members.{member}", "members.transformer", "members.gate")
        for name in ours.keys() & theirs.keys():
            if name == POSITIONS:  # The child may read shorter texts, and so have fewer positions.
                ours[name] = theirs[name][: len(ours[name])]
            elif name.startswith("head."):
                for row, label in enumerate(known):
                    if label in labels:
                        ours[name][labels.index(label)] = theirs[name][row]
            else:
                ours[name] = theirs[name]
        model.load_state_dict(ours)


def parents_score(config: Config, run: RunFolder, labels: list[str], test: Rows) -> MetricFields:
    """Return the test score of an update's parent, by the task's usual metric.

    A test row whose label the parent lacks counts as wrong. A run that is not an update gets an
    empty dictionary.
    """
    if not (config.init_from and config.init_weights and config.init_labels and test):
        return {}
    spec, model = load_checkpoint_model(run.checkpoints / PARENT_FILE)
    if not spec.labels or spec.task != config.task or labels[: len(spec.labels)] != spec.labels:
        return {}
    predictor = Predictor(spec, model.to(choose_device(config.trainer.device)))
    answers = predictor.answers(test.texts, test.targets, "parent")
    metric = predictor.task.metrics[0]
    return {f"parent_test_{metric}": float(answers.row_scores(metric).mean())}


def add_parents_classes(config: Config, run: RunFolder, splits: Splits) -> Splits:
    """Add the parent's classes to the new data's, and log how many are kept or new."""
    if not (config.init_from and config.init_weights):
        return splits
    parent = Parent.load(config, run)
    if not parent.spec.labels:
        return splits
    if not (known := parent.known_classes(splits.labels)):
        if config.init_labels:
            log.warning("The earlier model has other classes, so its head is not used.")
        return splits
    merged = splits.with_classes(known)
    absent, added = len(merged.labels) - len(splits.labels), len(merged.labels) - len(known)
    counts = len(known), absent, added
    log.info("Keeping %d classes, %d of them without rows here, and adding %d.", *counts)
    return merged
