"""A cascade asks a costly member only about the texts on which the linear member is unsure."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from sentilab.data.tokens import SCORING_TOKENS
from sentilab.training.scoring import Forward
from sentilab.utils.devices import to_device

FADING = 0.25  # the last part of the way to the threshold, in log-odds. Saved models depend on it


def top_log_odds(logits: Tensor) -> Tensor:
    """log(p / (1 - p)) of the likeliest class: [B, classes] -> [B, 1]."""
    return logits.softmax(dim=1).amax(dim=1, keepdim=True).logit(eps=1e-7)


@dataclass(frozen=True)
class Cascade:
    scale: float  # from the linear member's margins to its own calibrated logits
    confidence: float  # from which it answers alone; above 1/2
    short: int = 0  # it never answers alone on a text of so few tokens

    def share(self, margins: Tensor, lengths: Tensor) -> Tensor:
        """How much the whole ensemble counts, from 0 to 1: [B, classes] -> [B, 1].

        It fades out, since a jump would pass for evidence when a word is hidden to explain a text.
        """
        threshold = math.log(self.confidence / (1 - self.confidence))
        unsure = ((1 - top_log_odds(self.scale * margins) / threshold) / FADING).clamp(0, 1)
        is_short = to_device(lengths, margins.device).unsqueeze(1) <= self.short
        return unsure.maximum(is_short.float())

    def blend(self, margins: Tensor, mixed: Tensor, lengths: Tensor) -> Tensor:
        """From the linear member's margins and the whole ensemble's logits."""
        alone = self.scale * margins
        return alone + self.share(margins, lengths) * (mixed - alone)

    def ask(self, member: Forward, ids: Tensor, lengths: Tensor, margins: Tensor) -> Tensor:
        """The member's logits where they count, and 0 elsewhere."""
        logits = torch.zeros_like(margins)
        rows = self.share(margins, lengths).flatten().nonzero().flatten().to(lengths.device)
        size = max(1, SCORING_TOKENS // ids.shape[1]) if ids.is_cpu else len(ids)
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            on_device = to_device(part, ids.device)
            logits[on_device] = member(ids[on_device], lengths[part]).to(logits.dtype)
        return logits
