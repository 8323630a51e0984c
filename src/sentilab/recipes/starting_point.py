"""This module defines what a recipe starts from. By default, a recipe starts from nothing.

Wherever a stage could take something over from an earlier model, it asks the starting point. The
stages therefore hold no logic about earlier models, which is all in recipes/parent/.
"""

from collections.abc import Set
from typing import Any

import numpy as np
from torch import nn

from sentilab.config import Config, ModelConfig
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.tokenizer_choice import choose_tokenizer
from sentilab.data.tokens import TextTokenizer
from sentilab.data.vocabulary import build_tokenizer
from sentilab.ensemble.ensemble import OutOfDistributionPenalty
from sentilab.ensemble.wide import NgramClassifier
from sentilab.recipes.store import Store
from sentilab.runs.spec import ModelSpec
from sentilab.tasks import get_task
from sentilab.tasks.task import LabelledTask


class StartingPoint:
    """This starting point has a new tokenizer and random weights, and knows no class."""

    has_weights = False
    family = ""  # This is the model_type of the published model that the weights descend from.

    # --- The design

    def choose_settings(self, data: TrainingData, config: Config, store: Store) -> dict[str, Any]:
        """Return the tokenizer settings that replace `tokenizer.auto`, by dotted key."""
        if not config.tokenizer.auto:
            return {}
        # The choice is stored, since it depends on whether the hub can be reached. A resumed run
        # must keep its first tokenizer.
        choice = store.compute_once(
            "tokenizer", lambda: vars(choose_tokenizer(config.tokenizer, data.train))
        )
        return {f"tokenizer.{key}": value for key, value in choice.items() if key != "auto"}

    def announce(self) -> dict[str, Any]:
        """Log where any outside weights come from, and return what result.json records of them."""
        return {}

    def tokenizer(self, data: TrainingData, config: Config) -> TextTokenizer:
        """Return the tokenizer of the new model."""
        tokenizer = build_tokenizer(config, data.train.texts + data.unlabeled)
        return get_task(config.task).extend_tokenizer(tokenizer)

    def members(self) -> list[str] | None:
        """Return the names of the members that the ensemble must have, or None if it may choose."""
        return None

    def architecture(self, config: ModelConfig) -> ModelConfig:
        """Return the model's config, with any sizes that the starting point has already fixed."""
        return config

    def is_published(self, config: Config) -> bool:
        """Return whether the model is, or descends from, a published model."""
        return False

    # --- The rows

    def known_classes(self, labels: list[str]) -> list[str]:
        """Return the classes that the new model inherits, given the `labels` of its data."""
        return []

    def extra_rows(self, data: TrainingData, config: Config, store: Store) -> Rows:
        """Return further rows to train on, which are never held out."""
        return Rows.without_labels([])

    def rebalance(
        self, targets: np.ndarray, labels: list[str], shares: np.ndarray, config: Config
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the share that each class should have in training, and a weight for each row.

        `shares` holds each class's actual share of the training rows. By default these shares are
        returned unchanged, and every row has a weight of 1.
        """
        return shares, np.ones(len(targets))

    # --- What has been learned

    def load_into(self, model: nn.Module, labels: list[str]) -> None:
        """Replace the model's random weights with any that the starting point has."""

    def linear_model(self, labels: list[str], pair_window: int) -> NgramClassifier | None:
        """Return the linear model that fitting goes on from, or None to start at zero."""
        return None

    def penalty(self, vocab_size: int) -> OutOfDistributionPenalty:
        """Return the out-of-distribution penalty that the recipe then fits to the training rows.

        By default the penalty is new, and knows no token.
        """
        return OutOfDistributionPenalty(vocab_size)

    def task(self, labels: list[str]) -> LabelledTask | None:
        """Return the earlier model's task if the new model keeps that model's classes, or None.

        A task holds fitted values, such as a regression's target scale and the decision rule that
        turns logits into answers.
        """
        return None

    def calibration(self, members: Set[str], labels: list[str], rows: int) -> ModelSpec | None:
        """Return the spec of an earlier model whose calibration should be kept, or else None.

        `members` names the new ensemble's members. `rows` is the number of held-out rows on which
        the ensemble would otherwise be calibrated.
        """
        return None
