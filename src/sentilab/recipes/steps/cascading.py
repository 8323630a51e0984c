"""Where a costly member is worth asking, by what it does for the validation rows."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from sentilab.data.tokens import Examples
from sentilab.model.cascade import Cascade, top_log_odds
from sentilab.recipes.steps.ensembling import FittedMember

NEGLIGIBLE_LOSS = 0.005  # in nats a row
TOLERANCE = 1e-6  # of accuracy, for each token of a typical text: long texts cost more to ask
# Imagined rows, overruled at log-odds of 1, so that few real ones give a cautious threshold.
PRIOR_ROWS, PRIOR_GAIN = 2, 0.3
MIN_LOG_ODDS, MAX_LOG_ODDS = 1.0, 10.0


def _logits(members: Sequence[FittedMember]) -> Tensor:
    return torch.stack([member.weights[0] * member.val_logits for member in members]).sum(dim=0)


def adds_nothing(members: Sequence[FittedMember], linear: FittedMember, val: Examples) -> bool:
    """Whether the rows show that all the members together are no better than the linear one."""
    if len(val) < 2:
        return False
    targets = torch.from_numpy(val.targets)
    alone = cross_entropy(_logits([linear]), targets, reduction="none")
    gains = alone - cross_entropy(_logits(members), targets, reduction="none")
    at_most = gains.mean() + 2 * gains.std() / math.sqrt(len(gains))
    return bool(at_most < NEGLIGIBLE_LOSS)


def fit_cascade(
    members: Sequence[FittedMember], linear: FittedMember, val: Examples
) -> Cascade | None:
    """From the rows on which the ensemble overrules the linear member.

    They thin out about exponentially with that member's log-odds t, so of the ensemble's gain in
    accuracy, a share exp(-t / their mean t) lies beyond t. The threshold is where that is the
    tolerance. A mean is far steadier than the largest t among a few rows.
    """
    if not val:
        return None
    alone, together = _logits([linear]), _logits(members).softmax(dim=1)
    # By the ensemble's own probabilities, which are less noisy than the labels.
    gains = together.amax(dim=1) - together.gather(1, alone.argmax(dim=1, keepdim=True))[:, 0]
    log_odds = top_log_odds(alone)[gains > 0]
    log_odds = log_odds[log_odds > 0]
    typical = (float(log_odds.sum()) + PRIOR_ROWS) / (len(log_odds) + PRIOR_ROWS)
    gain = (float(gains.sum()) + PRIOR_ROWS * PRIOR_GAIN) / len(val)
    tolerance = TOLERANCE * max(1, sum(map(len, val.tokens))) / len(val)
    threshold = typical * math.log(gain / tolerance)
    threshold = min(max(threshold, MIN_LOG_ODDS), MAX_LOG_ODDS)
    return Cascade(linear.weights[0], confidence=1 / (1 + math.exp(-threshold)))
