"""This module gives a trained ensemble its decision rule and calibration, and tests it.

A decision rule turns probabilities into answers. A threshold for each label is an example.
"""

import copy
import logging
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from sentilab import metrics
from sentilab.config import Config
from sentilab.data.tokens import Examples
from sentilab.ensemble.ensemble import Ensemble
from sentilab.errors import UserError
from sentilab.parallel.sharing import distributed_logits
from sentilab.recipes.recipe import BROKEN_MODEL_MESSAGE, FittedModel, Record
from sentilab.tasks.answers import Answers
from sentilab.tasks.task import MetricFields

log = logging.getLogger(__name__)
# Every member scores a sample of the test rows that has about this many tokens.
MEMBER_TEST_TOKENS = 150_000


@dataclass(frozen=True)
class FittedEnsemble(FittedModel):
    """A FittedEnsemble is the result of a recipe for a task with labels."""

    # This factor turns the linear model's outputs into logits, so that its own accuracy can be
    # reported. It is None without a linear model, and for multi-label tasks and regression.
    linear_scale: float | None
    inherits_rule: bool  # This is true for an update that keeps its parent's decision rule.

    def answers(self, logits: np.ndarray, targets: np.ndarray) -> Answers:
        """Return the probabilities and decisions that the model's task makes of these logits."""
        task = self.spec.labelled_task()
        return task.answers(task.outputs(logits), targets)

    def with_decision_rule(
        self, config: Config, sizes: np.ndarray, logits: np.ndarray, targets: np.ndarray
    ) -> "FittedEnsemble":
        """Return the model with a decision rule that is chosen on these held-out logits.

        `sizes` holds each label's number of training rows. An inherited rule is left unchanged.
        """
        if self.inherits_rule:
            return self
        by_label = dict(zip(self.spec.labels, sizes.tolist(), strict=True))
        task, resolved = self.spec.labelled_task().choose_rule(logits, targets, by_label, config)
        spec = replace(self.spec, decision=vars(task))
        return replace(self, spec=spec, record=self.record | Record(resolved=resolved))

    def with_temperature(self, temperature: float) -> "FittedEnsemble":
        """Return the model with its logits divided by `temperature`."""
        spec = replace(self.spec, temperature=self.spec.temperature * temperature)
        model = copy.copy(cast(Ensemble, self.model))
        model.temperature = spec.temperature
        return replace(self, spec=spec, model=model)

    def with_calibration(
        self, temperature: float, logits: np.ndarray, targets: np.ndarray
    ) -> "FittedEnsemble":
        """Return the model with its logits divided by `temperature`, and with validation metrics.

        The metrics come from `logits`, which are of held-out rows and are not yet divided.
        """
        answers = self.answers(logits / temperature, targets)
        scaled = self.with_temperature(temperature)
        return replace(scaled, val_figures=answers.scores("val"), val_answers=answers)

    def with_part_accuracies(self, linear: Tensor, transformer: Tensor | None) -> "FittedEnsemble":
        """Return the model with the validation accuracies of its linear model and its Transformer.

        The arguments are those two parts' logits on the validation rows. The metrics also get the
        p-value of McNemar's test, which compares the whole ensemble with the linear model.
        """
        whole = cast(Answers, self.val_answers)
        alone, figures = self.answers(linear.numpy(), whole.targets), dict(self.val_figures)
        figures["linear_val_accuracy"] = alone.accuracy()
        figures["linear_val_p_value"] = metrics.mcnemar(whole.are_right(), alone.are_right())
        if transformer is not None:
            alone = self.answers(transformer.numpy(), whole.targets)
            figures["transformer_val_accuracy"] = alone.accuracy()
        return replace(self, val_figures=figures)

    def test(self, examples: Examples) -> tuple[MetricFields, Answers]:
        ensemble, sampled = cast(Ensemble, self.model), self._sample_for_all_members(examples)
        sample, rest = np.flatnonzero(sampled), np.flatnonzero(~sampled)
        scored = [
            self._part_logits(examples.take(rows), ask_all)
            for rows, ask_all in ((sample, True), (rest, False))
            if len(rows)
        ]
        in_order = np.argsort(np.concatenate([sample, rest]))
        parts = {
            name: np.concatenate([group[name] for group in scored])[in_order] for name in scored[0]
        }
        answers = self.answers(parts["whole"], examples.targets)
        log.info("Test %s.", metrics.headline(answers.scores("test")))

        figures: MetricFields = {}
        if self.linear_scale is not None:
            linear_answers = self.answers(self.linear_scale * parts["linear"], examples.targets)
            figures["linear_test_accuracy"] = linear_answers.accuracy()
        if "transformer" in parts:
            alone = self.answers(parts["transformer"], examples.targets).take(sampled)
            figures["transformer_test_accuracy"] = alone.accuracy()
            figures["n_transformer_test"] = len(sample)
            lengths = torch.tensor([*map(len, examples.tokens)])
            asked = ensemble.needs_member("transformer", torch.from_numpy(parts["linear"]), lengths)
            figures["transformer_share"] = asked.float().mean().item()
        return figures, answers

    def _sample_for_all_members(self, examples: Examples) -> np.ndarray:
        """Return a mask of a random sample of the test rows, on which every member is to be run.

        The Transformer's own accuracy is measured on this sample. Running it on all the rows
        would lose the time that a cascade saves.
        """
        if len(self.spec.members) < 2 or self.linear_scale is None:
            return np.zeros(len(examples), dtype=bool)
        longest = self.spec.config.context or self.spec.tokenizer.max_length
        tokens = sum(min(len(row), longest) for row in examples.tokens)
        ranks = np.random.default_rng(0).permutation(len(examples))
        return ranks * tokens <= MEMBER_TEST_TOKENS * len(examples)

    def _part_logits(self, examples: Examples, ask_all: bool) -> dict[str, np.ndarray]:
        """Return the ensemble's logits under the key "whole", and each part's under its name.

        `ask_all` makes every member score every row, even where a cascade would skip it.
        """
        ensemble = cast(Ensemble, self.model)
        names = []  # Without a linear part, only the whole ensemble is scored.
        if self.linear_scale is not None:
            names.append("linear")
            if "transformer" in self.spec.members:
                names.append("transformer")

        def side_by_side(ids: Tensor, lengths: Tensor) -> Tensor:
            logits, parts = ensemble.logits_and_parts(ids, lengths, ask_all)
            return torch.cat([logits, *(parts[name] for name in names)], dim=1)

        columns = distributed_logits(ensemble, examples.tokens, "test", side_by_side)
        if not np.isfinite(columns).all():
            raise UserError(BROKEN_MODEL_MESSAGE)
        return dict(zip(["whole", *names], np.hsplit(columns, 1 + len(names)), strict=True))
