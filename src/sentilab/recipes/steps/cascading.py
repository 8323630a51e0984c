"""Where a costly member is worth asking, by what it does for the validation rows."""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from sentilab.data.tokens import Examples
from sentilab.ensemble.cascade import Cascade, top_log_odds
from sentilab.ensemble.ensemble import weight_at
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.steps.ensembling import FittedMember, LinearScores

NEGLIGIBLE_LOSS = 0.005  # in nats a row
# The accuracy that a cascade may cost. It grows with a text's tokens, as the cost of asking does.
TOLERANCE_A_TOKEN, MAX_TOLERANCE = 4e-6, 0.0012
# Imagined rows, overruled at log-odds of 1, so that few real ones give a cautious threshold.
PRIOR_ROWS, PRIOR_GAIN = 2, 0.3
MIN_LOG_ODDS, MAX_LOG_ODDS = 1.5, 10.0


def _logits(members: Sequence[FittedMember], val: Examples) -> Tensor:
    lengths = torch.tensor([[len(row)] for row in val.tokens])
    weighted = [weight_at(member.weights, lengths) * member.val_logits for member in members]
    return torch.stack(weighted).sum(dim=0)


def adds_nothing(
    members: Sequence[FittedMember], linear: FittedMember, data: TokenizedData
) -> bool:
    """Whether the rows show that all the members together are no better than the linear one."""
    val, losses = data.val, data.losses_against(data.val.targets)
    if len(val) < 2:
        return False
    gains = losses(_logits([linear], val)) - losses(_logits(members, val))
    at_most = gains.mean() + 2 * gains.std() / math.sqrt(len(gains))
    return bool(at_most < NEGLIGIBLE_LOSS)


def fit_cascade(
    members: Sequence[FittedMember], data: TokenizedData, short: int = 0
) -> Cascade | None:
    """From the rows on which the ensemble overrules the linear model, which is or is in the first.

    They thin out about exponentially with that model's log-odds t, so of the ensemble's gain in
    accuracy, a share exp(-t / their mean t) lies beyond t. The threshold is where that is the
    tolerance. A mean is far steadier than the largest t among a few rows.
    """
    if not ((val := data.val) and data.task.exclusive):
        return None
    linear = cast(LinearScores, members[0].linear)
    alone, together = linear.val_logits, _logits(members, val).softmax(dim=1)
    # By the ensemble's own probabilities, which are less noisy than the labels.
    gains = together.amax(dim=1) - together.gather(1, alone.argmax(dim=1, keepdim=True))[:, 0]
    log_odds = top_log_odds(alone)[gains > 0]
    log_odds = log_odds[log_odds > 0]
    typical = (float(log_odds.sum()) + PRIOR_ROWS) / (len(log_odds) + PRIOR_ROWS)
    gain = (float(gains.sum()) + PRIOR_ROWS * PRIOR_GAIN) / len(val)
    tokens = max(1, sum(map(len, val.tokens))) / len(val)
    tolerance = min(TOLERANCE_A_TOKEN * tokens, MAX_TOLERANCE)
    threshold = typical * math.log(gain / tolerance)
    threshold = min(max(threshold, MIN_LOG_ODDS), MAX_LOG_ODDS)
    return Cascade(linear.scale, 1 / (1 + math.exp(-threshold)), short)
