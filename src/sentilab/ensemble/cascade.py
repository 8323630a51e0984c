"""A cascade runs a costly member only on the texts about which the linear member is unsure.

The linear member's margins are its raw SVM scores, before they are scaled into logits.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from sentilab.data.tokens import SCORING_TOKENS
from sentilab.training.scoring import Forward
from sentilab.utils.devices import to_device

# The ensemble's share fades from 1 to 0 over this last fraction of the way to the threshold,
# measured in log-odds. Saved models depend on this value.
FADING = 0.25


def top_log_odds(logits: Tensor) -> Tensor:
    """Return the log-odds [B, 1] of each text's likeliest class, from logits [B, classes]."""
    return logits.softmax(dim=1).amax(dim=1, keepdim=True).logit(eps=1e-7)


@dataclass(frozen=True)
class Cascade:
    """A Cascade decides for each text whether the linear member answers alone."""

    scale: float  # This factor turns the linear member's margins into calibrated logits.
    confidence: float  # From this confidence on, the linear member answers alone. It is above 0.5.
    short: int = 0  # The whole ensemble always answers a text with at most this many tokens.

    def share(self, margins: Tensor, lengths: Tensor) -> Tensor:
        """Return how much of each text's logits comes from the whole ensemble, as a share [B, 1].

        The remainder comes from the linear member alone. The share fades from 1 to 0 as that
        member's confidence nears the threshold. A sudden jump would mislead an explanation, which
        masks one word at a time and would take the jump for that word's effect.
        """
        threshold = math.log(self.confidence / (1 - self.confidence))
        unsure = ((1 - top_log_odds(self.scale * margins) / threshold) / FADING).clamp(0, 1)
        is_short = to_device(lengths, margins.device).unsqueeze(1) <= self.short
        return unsure.maximum(is_short.float())

    def blend(self, margins: Tensor, mixed: Tensor, lengths: Tensor) -> Tensor:
        """Interpolate between the linear member's logits and the ensemble's `mixed` logits."""
        alone = self.scale * margins
        return alone + self.share(margins, lengths) * (mixed - alone)

    def run_member(self, member: Forward, ids: Tensor, lengths: Tensor, margins: Tensor) -> Tensor:
        """Return a member's logits, running it only on the texts that need the whole ensemble.

        The other texts get logits of 0.
        """
        logits = torch.zeros_like(margins)
        rows = self.share(margins, lengths).flatten().nonzero().flatten().to(lengths.device)
        size = max(1, SCORING_TOKENS // ids.shape[1]) if ids.is_cpu else len(ids)
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            on_device = to_device(part, ids.device)
            logits[on_device] = member(ids[on_device], lengths[part]).to(logits.dtype)
        return logits
