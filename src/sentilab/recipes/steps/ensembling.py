"""From fitted members to one calibrated model, by rows that none of them trained on."""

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
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.steps.fitted_ensemble import FittedEnsemble
from sentilab.runs.spec import ModelSpec
from sentilab.training.data_parallel import shared_logits
from sentilab.training.scoring import compute_logits
from sentilab.utils.devices import choose_device

WHOLE = [1.0, 1.0]  # a lone member's weights, for the shortest and the longest texts
ENOUGH_ROWS = 200  # With so many held-out rows, an update is calibrated anew.


@dataclass(frozen=True)
class LinearScores:
    """A linear model's calibrated logits on rows that it had not seen."""

    val_logits: Tensor
    held_out_logits: Tensor  # of many more rows, since folds cost it little
    held_out_targets: np.ndarray
    scale: float  # from what its member's `linear_logits` gives to such logits


@dataclass(frozen=True)
class FittedMember:
    name: str  # a key of MEMBERS, in ensemble/ensemble.py
    model: AnyMember
    val_logits: Tensor  # from before the model trained on those rows, if it has
    record: Record
    weights: list[float] = field(default_factory=WHOLE.copy)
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
) -> FittedEnsemble:
    """Return one calibrated model of the members, with a rule for turning logits into answers.

    Unless the members' weights are calibrated, validation rows fit a temperature. An update with
    few held-out rows keeps its parent's weights, temperature and rule.
    """
    linear = next((member.linear for member in members if member.linear), None)
    uses_folds = len(members) == 1 or not data.val
    rows = len(linear.held_out_targets) if linear and uses_folds else len(data.val)
    kept = _parent_that_knows_better(members, data, rows)
    weights = kept.members if kept else {member.name: member.weights for member in members}
    models = {member.name: member.model for member in members}
    ensemble = Ensemble(models, weights, 1.0, penalty, cascade)
    ensemble.to(choose_device(config.trainer.device))
    spec = replace(data.spec(config, weights), ood_penalty=penalty is not None)
    spec.cascade = asdict(cascade) if cascade else {}
    spec.calibration_rows = kept.calibration_rows if kept else rows
    # An update's classes are often slanted, so a rule for rare ones is its parent's in any case.
    inherits_rule = config.steps.logit_adjustment is None if data.task.exclusive else bool(kept)
    inherits_rule &= data.inherits_head
    if data.parent and inherits_rule:
        parents = data.parent.spec.labelled_task()
        spec.decision = vars(data.task.deciding_like(parents, len(data.labels)))
    record = reduce(operator.or_, (member.record for member in members))
    scale = linear.scale if linear and data.task.exclusive else None
    fitted = FittedEnsemble(spec, ensemble, record, {}, None, scale, inherits_rule)

    of_members, targets = {member.name: member.val_logits for member in members}, data.val.targets
    if linear:  # a gate holds its own
        of_members.setdefault("linear", linear.val_logits / linear.scale)
    logits = ensemble.mix(of_members, torch.tensor([*map(len, data.val.tokens)])).numpy()
    if data.val and penalty is not None:
        logits = logits * compute_logits(penalty, data.val.tokens, forward=penalty)
    temperature = kept.temperature if kept else 1.0
    if data.val and not kept and not all(member.is_calibrated for member in members):
        temperature = data.task.temperature(logits, targets)

    held_out = logits / temperature, targets
    # A rule for classes carries over from the linear part's many rows. A calibration does not.
    if linear and (data.task.exclusive or uses_folds):
        held_out = linear.held_out_logits.numpy(), linear.held_out_targets
    fitted = fitted.deciding(config, data.class_sizes(), *held_out)
    if not data.val:
        return fitted.with_temperature(temperature)
    fitted = fitted.calibrated(temperature, logits, targets)
    if linear and fitted.linear_scale is not None:
        return fitted.validated_alone(linear.val_logits, of_members.get("transformer"))
    return fitted


def _parent_that_knows_better(
    members: list[FittedMember], data: TokenizedData, rows: int
) -> ModelSpec | None:
    """Return an update's parent, if so few held-out rows cannot improve on its calibration."""
    if not (data.parent and data.inherits_head) or data.parent.origin:
        return None
    spec = data.parent.spec
    needed = ENOUGH_ROWS if spec.calibration_rows is None else spec.calibration_rows
    has_same_members = spec.members.keys() == {member.name for member in members}
    return spec if has_same_members and rows < min(needed, ENOUGH_ROWS) else None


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
