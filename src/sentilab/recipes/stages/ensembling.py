"""This module joins fitted members into one calibrated ensemble.

A member is a model that turns texts into logits. A member's *weights* are the two factors by which
the ensemble multiplies its logits, for the shortest and for the longest texts. These weights and
the ensemble's temperature are fitted on rows that no member trained on.
"""

import operator
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.config import Config
from sentilab.data.tokens import token_counts
from sentilab.ensemble.cascade import Cascade
from sentilab.ensemble.ensemble import Ensemble, OutOfDistributionPenalty
from sentilab.ensemble.linear.stacking import Prior, fit_weights
from sentilab.ensemble.member import AnyMember
from sentilab.parallel.sharing import distributed_logits
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages.fitted_ensemble import FittedEnsemble
from sentilab.training.scoring import compute_logits
from sentilab.utils.devices import choose_device

# These are a lone member's weights for the shortest and the longest texts.
FULL_WEIGHTS = [1.0, 1.0]


@dataclass(frozen=True)
class LinearScores:
    """LinearScores holds a linear model's calibrated logits on rows that it did not train on."""

    val_logits: Tensor
    # These also cover out-of-fold training rows, since folds are cheap for a linear model.
    held_out_logits: Tensor
    held_out_targets: np.ndarray
    scale: float  # This factor turns the member's `linear_logits` into calibrated logits.


@dataclass(frozen=True)
class FittedMember:
    """A FittedMember holds one trained model, with what is needed to put it in an ensemble."""

    name: str  # This is a key of MEMBERS in ensemble/ensemble.py.
    model: AnyMember
    # If the model was refitted on the validation rows, these logits come from before the refit.
    val_logits: Tensor
    record: Record
    weights: list[float] = field(default_factory=FULL_WEIGHTS.copy)
    is_calibrated: bool = False  # This is true if `weights` were fitted on held-out rows.
    linear: LinearScores | None = None  # This is set if the member is or contains a linear model.


def val_logits(model: nn.Module, data: TokenizedData) -> Tensor:
    """Return the model's logits [rows, classes] on the validation rows, even if there are none."""
    if not data.val:
        return torch.empty(0, len(data.labels))
    return torch.from_numpy(distributed_logits(model, data.val.tokens))


def fit_penalty(data: TokenizedData) -> OutOfDistributionPenalty:
    """Return a penalty that lowers the confidence on texts whose tokens training never saw."""
    penalty = data.start.penalty(data.tokenizer.vocab_size)
    penalty.learn(torch.from_numpy(token_counts(data.train.tokens, data.tokenizer.vocab_size)))
    return penalty


def fit_ensemble(
    members: list[FittedMember],
    data: TokenizedData,
    config: Config,
    penalty: OutOfDistributionPenalty | None = None,
    cascade: Cascade | None = None,
) -> FittedEnsemble:
    """Return a calibrated ensemble of the members, with a rule for turning logits into answers.

    Unless the members' weights are already calibrated, a temperature is fitted on the validation
    rows (temperature scaling). An update may have too few held-out rows to calibrate on. The update
    then keeps its parent's member weights and temperature. The parent's decision rule may be kept
    as well.
    """
    linear = next((member.linear for member in members if member.linear), None)
    uses_folds = len(members) == 1 or not data.val
    rows = len(linear.held_out_targets) if linear and uses_folds else len(data.val)
    models = {member.name: member.model for member in members}
    kept = data.start.calibration(models.keys(), data.labels, rows)
    weights = kept.members if kept else {member.name: member.weights for member in members}
    ensemble = Ensemble(models, weights, 1.0, penalty, cascade)
    ensemble.to(choose_device(config.trainer.device))
    spec = replace(data.spec(config, weights), ood_penalty=penalty is not None)
    spec.cascade = asdict(cascade) if cascade else {}
    spec.calibration_rows = kept.calibration_rows if kept else rows
    # An update's rows often have skewed class shares. The parent's adjustment for rare classes is
    # therefore kept, however many rows are held out, unless `steps.logit_adjustment` is set.
    may_keep_rule = config.steps.logit_adjustment is None if data.task.is_single_label else kept
    earlier = data.start.task(data.labels) if may_keep_rule else None
    if earlier:
        spec.decision = vars(data.task.inherit_rule(earlier, len(data.labels)))
    record = reduce(operator.or_, (member.record for member in members))
    scale = linear.scale if linear and data.task.is_single_label else None
    fitted = FittedEnsemble(spec, ensemble, record, {}, None, scale, earlier is not None)

    member_logits = {member.name: member.val_logits for member in members}
    targets = data.val.targets
    if linear:  # Beside a gate, no member is named "linear": the gate contains that model.
        member_logits.setdefault("linear", linear.val_logits / linear.scale)
    logits = ensemble.mix(member_logits, torch.tensor([*map(len, data.val.tokens)])).numpy()
    if data.val and penalty is not None:
        logits = logits * compute_logits(penalty, data.val.tokens, forward=penalty)
    temperature = kept.temperature if kept else 1.0
    if data.val and not kept and not all(member.is_calibrated for member in members):
        temperature = data.task.temperature(logits, targets)

    held_out = logits / temperature, targets
    # The linear part has many more held-out rows. A decision rule for classes that is chosen on
    # them also suits the ensemble, though a temperature would not.
    if linear and (data.task.is_single_label or uses_folds):
        held_out = linear.held_out_logits.numpy(), linear.held_out_targets
    fitted = fitted.with_decision_rule(config, data.class_sizes(), *held_out)
    if not data.val:
        return fitted.with_temperature(temperature)
    fitted = fitted.with_calibration(temperature, logits, targets)
    if linear and fitted.linear_scale is not None:
        return fitted.with_part_accuracies(linear.val_logits, member_logits.get("transformer"))
    return fitted


def stack_members(
    members: list[FittedMember], priors: Mapping[str, Prior], data: TokenizedData
) -> list[FittedMember]:
    """Return the members, after fitting how much each one counts in the ensemble (stacking).

    One factor for each member is fitted on the validation rows, and multiplies that member's
    `weights`. The factors also calibrate the sum of the members' logits. `priors` maps each
    member's name to the mean and precision of a Gaussian prior on its factor. Without validation
    rows, each factor is its prior's mean.
    """
    in_order = [priors[member.name] for member in members]
    factors = torch.tensor([mean for mean, _ in in_order])
    if data.val:
        scores = [member.weights[0] * member.val_logits for member in members]
        factors = fit_weights(scores, data.row_loss_function(data.val.targets), in_order)
    return [
        replace(
            member, weights=(factor * torch.tensor(member.weights)).tolist(), is_calibrated=True
        )
        for member, factor in zip(members, factors, strict=True)
    ]
