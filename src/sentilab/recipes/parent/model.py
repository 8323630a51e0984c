"""This module loads a run's parent, and says what the new model takes over from it."""

import logging
from collections.abc import Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config, ModelConfig
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.labels import label_key
from sentilab.data.tokens import TextTokenizer
from sentilab.data.vocabulary import adapt_published
from sentilab.ensemble.ensemble import TRANSFORMER_MEMBERS, Ensemble, OutOfDistributionPenalty
from sentilab.ensemble.wide import NgramClassifier
from sentilab.published.source import is_published
from sentilab.published.weights import POSITIONS
from sentilab.recipes.parent.replay import importance_weights, parents_rows
from sentilab.recipes.starting_point import StartingPoint
from sentilab.recipes.store import Store
from sentilab.runs.checkpoints import (
    read_state,
    spec_from_state,
    write_state,
)
from sentilab.runs.lineage import has_published_weights
from sentilab.runs.loading import load_any_model
from sentilab.runs.spec import ModelSpec
from sentilab.tasks import get_task
from sentilab.tasks.task import LabelledTask

log = logging.getLogger(__name__)
PARENT_FILE = "parent.pt"
ENOUGH_ROWS = 200  # An update with at least this many held-out rows is calibrated anew.
# The parent's linear model gives every text this margin for a class that it does not know.
NEW_CLASS_MARGIN = -1.0


def starting_point(config: Config, store: Store) -> StartingPoint:
    """Return the parent that `init_from` names, or else the usual start from nothing.

    The parent is read through a copy in the run's checkpoints folder. The copy lets the run resume
    even if the original is changed or deleted.
    """
    if not config.init_from:
        return StartingPoint()

    def read_copy() -> dict[str, Any]:
        path = store.folder.checkpoints / PARENT_FILE
        if not path.exists():
            spec, model = load_any_model(source := Path(str(config.init_from)))
            origin = spec.trained_on if is_published(source) else None
            if origin:
                adapt_published(spec.tokenizer.backend, config.data)
            write_state(path, {"model": model.state_dict(), "origin": origin}, spec)
        return read_state(path)

    state = store.from_leader(read_copy)
    spec, weights = spec_from_state(state), state["model"]
    if len(spec.members) < 2 and not spec.ood_penalty:
        lone = min(spec.members, default="transformer")
        weights = {f"members.{lone}.{name}": tensor for name, tensor in weights.items()}
    if not config.init_weights:
        return ParentDesign(spec, weights, state.get("origin"))
    return Parent(
        spec, weights, state.get("origin"), config.init_labels and spec.task == config.task
    )


@dataclass
class ParentDesign(StartingPoint):
    """This starting point has a parent's tokenizer and architecture, but random weights."""

    spec: ModelSpec
    # Even a lone model's weights are named as in an ensemble: "members.NAME.PARAMETER".
    weights: dict[str, Tensor]
    origin: str | None  # This is a published model's folder, or its hub id and revision.

    def choose_settings(self, data: TrainingData, config: Config, store: Store) -> dict[str, Any]:
        return {}

    def announce(self) -> dict[str, Any]:
        if not self.origin:
            return {}
        megabytes = sum(tensor.nbytes for tensor in self.weights.values()) / 1e6
        log.info("Starting from %s: %.0f MB, pretrained on outside text.", self.origin, megabytes)
        return {"init_from": self.origin}

    def tokenizer(self, data: TrainingData, config: Config) -> TextTokenizer:
        """Return a tokenizer with the parent's vocabulary and the child's truncation settings."""
        text, backend = config.data, self.spec.tokenizer.backend
        return TextTokenizer(backend, text.max_length, text.truncation, text.keep_padding)

    def members(self) -> list[str]:
        return list(self.spec.members)

    def architecture(self, config: ModelConfig) -> ModelConfig:
        """Return `config` with the parent's values for the sizes that depend on the data."""
        kept = ["ngram_buckets", "ngram_width", "lsa_width", "window"]
        if self._linear_weights():
            kept.append("pair_window")
        return replace(config, **{name: getattr(self.spec.config, name) for name in kept})

    def is_published(self, config: Config) -> bool:
        return has_published_weights(Path(str(config.init_from)), config.model)

    def _part_weights(self, *parts: str) -> dict[str, Tensor]:
        """Return the parent's weights under the first prefix in `parts` that has any, or else {}.

        Names lose their prefix: under "members.linear", "members.linear.bias" becomes "bias".
        """
        for prefix in (f"{part}." for part in parts):
            if names := [name for name in self.weights if name.startswith(prefix)]:
                return {name.removeprefix(prefix): self.weights[name] for name in names}
        return {}

    def _linear_weights(self) -> dict[str, Tensor]:
        """Return the weights of the parent's linear model, which may lie within another member."""
        within = (f"members.{name}.linear" for name in self.spec.members)
        return self._part_weights("members.linear", *within)


@dataclass
class Parent(ParentDesign):
    """This starting point also has the parent's weights, and may keep its classes."""

    may_keep_classes: bool  # The child has the parent's task, and `init_labels` is true.
    has_weights = True

    def __post_init__(self) -> None:
        self.family = self.spec.family

    def known_classes(self, labels: list[str]) -> list[str]:
        """Return the parent's classes if a child with these labels keeps them, or else [].

        Two or more labels that are all new to the parent mean a different task. A single new label
        cannot be a task by itself, so it is added to the parent's classes.
        """
        shared = set(map(label_key, labels)) & set(map(label_key, self.spec.labels))
        keeps = self.may_keep_classes and (shared or len(labels) == 1)
        return self.spec.labels if keeps else []

    def extra_rows(self, data: TrainingData, config: Config, store: Store) -> Rows:
        """Return the sample of its ancestors' rows that an update trains on again."""
        if not self.known_classes(data.labels):
            return Rows.without_labels([])
        return parents_rows(config, data, store)

    def rebalance(
        self, targets: np.ndarray, labels: list[str], shares: np.ndarray, config: Config
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the parent's class shares, and row weights that keep an update close to them."""
        known = self.known_classes(labels)
        if not (known and config.init_rows and get_task(config.task).is_single_label):
            return super().rebalance(targets, labels, shares, config)
        shares = self._class_shares(labels)
        return shares, importance_weights(targets, shares, len(known))

    def _class_shares(self, labels: list[str]) -> np.ndarray:
        """Return each class's share of the parent's rows, for a child that keeps those classes.

        A class without a recorded share, such as a new class, counts as being of average size.
        """
        known = self.spec.class_shares or [1.0]
        shares = np.pad(known, (0, len(labels) - len(known)), "mean")
        return shares / shares.sum()

    def linear_model(self, labels: list[str], pair_window: int) -> NgramClassifier | None:
        """Return the parent's linear model with a column for each of `labels`, or None."""
        known, weights = self.known_classes(labels), self._linear_weights()
        if not (known and weights):
            return None
        columns = [known.index(label) if label in known else len(known) for label in labels]
        for name, fill in (("table.weight", 0), ("bias", NEW_CLASS_MARGIN)):
            weights[name] = nn.functional.pad(weights[name], (0, 1), value=fill)[..., columns]
        matrix = weights.pop("class_matrix", None)
        if matrix is not None and labels[: len(known)] == known:
            # A new class keeps its own score, and has no say in the other classes' scores.
            widened, kept = torch.eye(len(labels) + 1, len(labels)), len(known)
            widened[:kept, :kept], widened[-1, :kept] = matrix[:-1], matrix[-1]
            weights["class_matrix"] = widened
        model = NgramClassifier(len(labels), pair_window)
        model.load_state_dict(weights)
        return model

    def penalty(self, vocab_size: int) -> OutOfDistributionPenalty:
        """Return an out-of-distribution penalty that knows the tokens of the parent's training.

        If the parent has no such penalty, the new penalty knows no token.
        """
        penalty = super().penalty(vocab_size)
        if self.spec.ood_penalty:
            penalty.load_state_dict(self._part_weights("penalty"))
        return penalty

    def task(self, labels: list[str]) -> LabelledTask | None:
        return self.spec.labelled_task() if self.known_classes(labels) else None

    def calibration(self, members: Set[str], labels: list[str], rows: int) -> ModelSpec | None:
        """Return the parent's spec if an update should keep the parent's calibration, or None.

        An update keeps the calibration if it has the parent's members and few held-out rows. `rows`
        is the number of held-out rows. That number must be below ENOUGH_ROWS, and below the number
        of rows that calibrated the parent. A published model's calibration is never kept.
        """
        if self.origin or not self.known_classes(labels) or self.spec.members.keys() != members:
            return None
        needed = ENOUGH_ROWS if self.spec.calibration_rows is None else self.spec.calibration_rows
        return self.spec if rows < min(needed, ENOUGH_ROWS) else None

    def load_into(self, model: nn.Module, labels: list[str]) -> None:
        members = model.members if isinstance(model, Ensemble) else {"transformer": model}
        for name, member in members.items():
            self._load_member(member, name, labels)

    def _load_member(self, model: nn.Module, member: str, labels: list[str]) -> None:
        """Copy every weight that the parent and `model` both have into `model`.

        `member` is the model's name in its ensemble. Of the head, only the rows of the classes that
        the child keeps are copied.
        """
        ours, known = model.state_dict(), self.known_classes(labels)
        theirs = self._part_weights(*(f"members.{name}" for name in (member, *TRANSFORMER_MEMBERS)))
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
