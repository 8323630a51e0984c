"""This module uses the validation rows to decide when a costly member is worth asking.

In a cascade, the linear model answers alone when its confidence is above a threshold. The
Transformer is asked only about the other texts.
"""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from sentilab.data.tokens import Examples
from sentilab.ensemble.cascade import Cascade, top_log_odds
from sentilab.ensemble.ensemble import member_weight
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.stages.ensembling import FittedMember, LinearScores

NEGLIGIBLE_LOSS = 0.005  # A smaller gain in the loss, in nats per row, does not justify a member.
# A cascade may lose this much accuracy. The tolerance grows with the texts' mean length, since
# longer texts cost the Transformer more.
TOLERANCE_PER_TOKEN, MAX_TOLERANCE = 4e-6, 0.0012
# The prior adds imaginary rows on which the linear model is overruled at log-odds of 1, so that a
# small validation set gives a cautious threshold.
PRIOR_ROWS, PRIOR_GAIN = 2, 0.3
MIN_LOG_ODDS, MAX_LOG_ODDS = 1.5, 10.0


def _weighted_val_logits(members: Sequence[FittedMember], val: Examples) -> Tensor:
    """Return the weighted sum of the members' logits on the validation rows."""
    lengths = torch.tensor([[len(row)] for row in val.tokens])
    weighted = [member_weight(member.weights, lengths) * member.val_logits for member in members]
    return torch.stack(weighted).sum(dim=0)


def adds_nothing(
    members: Sequence[FittedMember], linear: FittedMember, data: TokenizedData
) -> bool:
    """Return whether the validation rows show that the members do no better than `linear` alone.

    A row's gain is how much lower its loss is with all the members. The mean gain plus two standard
    errors must be below NEGLIGIBLE_LOSS.
    """
    val, losses = data.val, data.row_loss_function(data.val.targets)
    if len(val) < 2:
        return False
    gains = losses(_weighted_val_logits([linear], val)) - losses(_weighted_val_logits(members, val))
    at_most = gains.mean() + 2 * gains.std() / math.sqrt(len(gains))
    return bool(at_most < NEGLIGIBLE_LOSS)


def fit_cascade(
    members: Sequence[FittedMember], data: TokenizedData, short: int = 0
) -> Cascade | None:
    """Return a cascade whose threshold costs little accuracy, or None if no cascade can be fitted.

    A cascade needs validation rows, and exactly one class for each text. The first member must be
    or contain the linear model. A text of at most `short` tokens always goes to every member.

    The threshold comes from the rows on which the ensemble overrules the linear model. Such rows
    thin out about exponentially as the linear model's log-odds t grow. So a share exp(-t / m) of
    the ensemble's gain in accuracy lies beyond t, where m is the mean t of those rows. The
    threshold is the t at which that lost gain equals the tolerance. Among few rows, the mean t is
    far steadier than the largest t.
    """
    if not ((val := data.val) and data.task.is_single_label):
        return None
    linear = cast(LinearScores, members[0].linear)
    alone, together = linear.val_logits, _weighted_val_logits(members, val).softmax(dim=1)
    # The gains are measured by the ensemble's probabilities, which are less noisy than the labels.
    gains = together.amax(dim=1) - together.gather(1, alone.argmax(dim=1, keepdim=True))[:, 0]
    log_odds = top_log_odds(alone)[gains > 0]
    log_odds = log_odds[log_odds > 0]
    typical = (float(log_odds.sum()) + PRIOR_ROWS) / (len(log_odds) + PRIOR_ROWS)
    gain = (float(gains.sum()) + PRIOR_ROWS * PRIOR_GAIN) / len(val)
    tokens = max(1, sum(map(len, val.tokens))) / len(val)
    tolerance = min(TOLERANCE_PER_TOKEN * tokens, MAX_TOLERANCE)
    threshold = typical * math.log(gain / tolerance)
    threshold = min(max(threshold, MIN_LOG_ODDS), MAX_LOG_ODDS)
    return Cascade(linear.scale, 1 / (1 + math.exp(-threshold)), short)
