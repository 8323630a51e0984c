"""From fitted members to one calibrated model, by rows that none of them trained on."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sentilab import metrics
from sentilab.config import Config
from sentilab.data import imdb
from sentilab.data.tokens import Examples, token_counts
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.linear.stacking import Prior, fit_weights
from sentilab.model.cascade import Cascade
from sentilab.model.ensemble import Ensemble, OutOfDistributionPenalty
from sentilab.model.member import Member
from sentilab.model.scoring import compute_logits
from sentilab.recipes.recipe import BROKEN, Fitted, Record, TokenizedData
from sentilab.tasks.answers import Answers
from sentilab.tasks.imbalance import choose_strength, decision_weights
from sentilab.tasks.task import Figures
from sentilab.training.data_parallel import shared_logits
from sentilab.utils.devices import choose_device

log = logging.getLogger(__name__)

MEMBER_TEST_TOKENS = 150_000


@dataclass(frozen=True)
class LinearScores:
    """A linear model's calibrated logits on rows that it had not seen."""

    val_logits: Tensor
    held_out_logits: Tensor  # of many more rows, since folds cost it little
    held_out_targets: np.ndarray
    scale: float  # from what its member's `linear_logits` gives to such logits


@dataclass(frozen=True)
class FittedMember:
    name: str  # a key of model.ensemble.MEMBERS
    model: Member
    val_logits: Tensor  # from before the model trained on those rows, if it has
    record: Record
    weights: list[float] = field(default_factory=lambda: [1.0, 1.0])  # short and long texts
    is_calibrated: bool = False  # its weights were fitted on held-out rows
    linear: LinearScores | None = None  # of the linear model that it is or holds


def val_logits(model: nn.Module, data: TokenizedData) -> Tensor:
    if not data.val:
        return torch.empty(0, len(data.labels))
    return torch.from_numpy(shared_logits(model, data.val.tokens))


def fit_penalty(data: TokenizedData) -> OutOfDistributionPenalty:
    penalty = OutOfDistributionPenalty(data.tokenizer.vocab_size)
    if data.parent and data.parent.spec.ood_penalty:  # what the parent knew stays familiar
        penalty.load_state_dict(data.parent.weights_under("penalty"))
    penalty.learn(torch.from_numpy(token_counts(data.train.tokens, data.tokenizer.vocab_size)))
    return penalty


def fit_ensemble(
    members: list[FittedMember],
    data: TokenizedData,
    config: Config,
    penalty: OutOfDistributionPenalty | None = None,
    cascade: Cascade | None = None,
) -> "FittedEnsemble":
    """Unless the members' weights are calibrated, validation rows fit a temperature."""
    weights = {member.name: member.weights for member in members}
    models = {member.name: member.model for member in members}
    ensemble = Ensemble(models, weights, 1.0, penalty, cascade)
    ensemble.to(choose_device(config.trainer.device))
    spec = replace(data.spec(config, weights), ood_penalty=penalty is not None)
    spec = replace(spec, cascade=asdict(cascade) if cascade else {})
    record = Record()
    for member in members:
        record |= member.record
    linear = next((member.linear for member in members if member.linear), None)
    scale = linear.scale if linear and data.task.exclusive else None
    fitted = FittedEnsemble(spec, ensemble, record, {}, None, scale)

    lengths = torch.tensor([len(row) for row in data.val.tokens])
    of_members = {member.name: member.val_logits for member in members}
    if linear:  # a gate holds its own
        of_members.setdefault("linear", linear.val_logits / linear.scale)
    logits = ensemble.mix(of_members, lengths).numpy()
    if data.val and penalty is not None:
        logits = logits * compute_logits(penalty, data.val.tokens)
    temperature = 1.0
    if data.val and not all(member.is_calibrated for member in members):
        temperature = data.task.temperature(logits, data.val.targets)

    held_out = logits / temperature, data.val.targets
    # A rule for classes carries over from the linear part's many rows. A calibration does not.
    if linear and (data.task.exclusive or len(members) == 1 or not data.val):
        held_out = linear.held_out_logits.numpy(), linear.held_out_targets
    parent = data.parent
    if parent and parent.known_classes(data.labels) and config.steps.logit_adjustment is None:
        # An update's rows are few, and often slanted, so they say less than its parent's did.
        spec = replace(spec, decision={"decision_weights": parent.decision_weights(data.labels)})
        fitted = replace(fitted, spec=spec)
    else:
        fitted = fitted.deciding(config, data.class_sizes(), *held_out)
    if not data.val:
        return fitted
    figures = {}
    if linear and data.task.exclusive:
        whole = fitted.answers(logits / temperature, data.val.targets)
        alone = fitted.answers(linear.val_logits.numpy(), data.val.targets)
        figures["linear_val_accuracy"] = alone.accuracy()
        figures["linear_val_p_value"] = metrics.mcnemar(whole.are_right(), alone.are_right())
        if "transformer" in of_members:
            alone = fitted.answers(of_members["transformer"].numpy(), data.val.targets)
            figures["transformer_val_accuracy"] = alone.accuracy()
    return fitted.calibrated(temperature, logits, data.val.targets, figures)


def stacked(
    members: list[FittedMember], priors: Mapping[str, Prior], data: TokenizedData
) -> list[FittedMember]:
    """With weights fitted on the validation rows, which calibrates their sum too.

    Without such rows, each weight is its prior's mean.
    """
    in_order = [priors[member.name] for member in members]
    factors = torch.tensor([mean for mean, _ in in_order])
    if data.val:
        scores = [member.weights[0] * member.val_logits for member in members]
        factors = fit_weights(scores, data.losses_against(data.val.targets), in_order)
    return [
        replace(
            member, weights=(factor * torch.tensor(member.weights)).tolist(), is_calibrated=True
        )
        for member, factor in zip(members, factors, strict=True)
    ]


@dataclass(frozen=True)
class FittedEnsemble(Fitted):
    linear_scale: float | None  # if it has a linear part, whose accuracy can be given alone

    def answers(self, logits: np.ndarray, targets: np.ndarray) -> Answers:
        task = self.spec.labelled_task()
        return task.answers(task.probabilities(logits), targets)

    def deciding(
        self, config: Config, sizes: np.ndarray, logits: np.ndarray, targets: np.ndarray
    ) -> "FittedEnsemble":
        """With a decision rule for labels with so many rows, chosen on these held-out logits."""
        task, strength = self.spec.labelled_task(), config.steps.logit_adjustment
        if not task.exclusive:
            task = task.fitted_on(logits, targets) if len(targets) else task
            return replace(self, spec=replace(self.spec, decision=vars(task)))
        if strength is None:
            strength = choose_strength(metrics.softmax(logits), targets, sizes)
        spec = replace(self.spec, decision={"decision_weights": decision_weights(sizes, strength)})
        chosen = Record(resolved={"steps.logit_adjustment": strength})
        return replace(self, spec=spec, record=self.record | chosen)

    def calibrated(
        self, temperature: float, logits: np.ndarray, targets: np.ndarray, figures: Figures
    ) -> "FittedEnsemble":
        """With its logits divided by `temperature`, and validated on these held-out ones."""
        spec = replace(self.spec, temperature=self.spec.temperature * temperature)
        model = copy.copy(cast(Ensemble, self.model))
        model.temperature = spec.temperature
        answers = self.answers(logits / temperature, targets)
        figures = figures | answers.scores("val")
        return replace(self, spec=spec, model=model, val_figures=figures, val_answers=answers)

    def test(self, examples: Examples) -> tuple[Figures, Answers]:
        ensemble, sampled = cast(Ensemble, self.model), self._sample_for_all_members(examples)
        sample, rest = np.flatnonzero(sampled), np.flatnonzero(~sampled)
        scored = [
            self._parts(examples.take(rows), ask_all)
            for rows, ask_all in ((sample, True), (rest, False))
            if len(rows)
        ]
        in_order = np.argsort(np.concatenate([sample, rest]))
        parts = {
            name: np.concatenate([one[name] for one in scored])[in_order] for name in scored[0]
        }
        answers = self.answers(parts["whole"], examples.targets)
        log.info("Test %s.", metrics.headline(answers.scores("test")))

        figures: Figures = {}
        if self.linear_scale is not None:
            of_linear = self.answers(self.linear_scale * parts["linear"], examples.targets)
            figures["linear_test_accuracy"] = of_linear.accuracy()
        if "transformer" in parts:
            alone = self.answers(parts["transformer"], examples.targets).take(sampled)
            figures["transformer_test_accuracy"] = alone.accuracy()
            figures["n_transformer_test"] = len(sample)
            lengths = torch.tensor([*map(len, examples.tokens)])
            asked = ensemble.asks("transformer", torch.from_numpy(parts["linear"]), lengths)
            figures["transformer_share"] = asked.float().mean().item()
        if self.spec.trained_on == imdb.NAME:
            predictions = Predictor(self.spec, ensemble).predict(imdb.TUTORIAL_SENTENCES)
            figures["sentences"] = [*map(asdict, predictions)]
        return figures, answers

    def _sample_for_all_members(self, examples: Examples) -> np.ndarray:
        """Which rows every member scores. Too many would undo what a cascade saves."""
        if len(self.spec.members) < 2 or self.linear_scale is None:
            return np.zeros(len(examples), dtype=bool)
        longest = self.spec.config.context or self.spec.tokenizer.max_length
        tokens = sum(min(len(row), longest) for row in examples.tokens)
        ranks = np.random.default_rng(0).permutation(len(examples))
        return ranks * tokens <= MEMBER_TEST_TOKENS * len(examples)

    def _parts(self, examples: Examples, ask_all: bool) -> dict[str, np.ndarray]:
        """The logits of the "whole" ensemble, and of each of its parts."""
        ensemble = cast(Ensemble, self.model)
        names = []  # a lone member is the whole
        if self.linear_scale is not None:
            names.append("linear")
            if "transformer" in self.spec.members:
                names.append("transformer")

        def side_by_side(ids: Tensor, lengths: Tensor) -> Tensor:
            logits, parts = ensemble.with_parts(ids, lengths, ask_all)
            return torch.cat([logits, *(parts[name] for name in names)], dim=1)

        columns = shared_logits(ensemble, examples.tokens, "test", side_by_side)
        if not np.isfinite(columns).all():
            raise UserError(BROKEN)
        return dict(zip(["whole", *names], np.hsplit(columns, 1 + len(names)), strict=True))
