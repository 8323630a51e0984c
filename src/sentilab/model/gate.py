"""A head through which a Transformer reweighs a linear model's evidence, token by token.

The linear model knows which way each n-gram points, and takes it the same wherever it stands. The
Transformer says what it is worth here: little in a plot summary or before "but", more in a closing
verdict, and the opposite after "not".
"""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.pooling import PADDED, ByText

MAX_LOG_WEIGHT = 8.0
LINEAR_SHARE = 0.35  # of the verdict, which steadies a gate that has learned from one pass
OWN_SCALE = 0.3  # what the Transformer adds by itself is learned more slowly: it overfits first


def terms_of(evidence: Tensor) -> Tensor:
    """[..., L, 4] -> [..., L]: each token's part in the linear model's log-odds."""
    distinct_tokens = evidence[..., 3].sum(dim=-1, keepdim=True)
    return evidence[..., :3].sum(dim=-1) / distinct_tokens.clamp(min=1).sqrt()


def students_share(lengths: Tensor) -> Tensor:
    """Two fifths for a sentence, which holds little evidence, and one fifth for 300 tokens."""
    return 1 / (2.4 + lengths / 120)


class Gate(nn.Module):
    """For two classes. A token's evidence is (e1, e2, e3, s): its own log-odds; those of the
    n-grams that end at it, without a negator and with one; and 1 / how often the text has it.
    "not good" is set apart because it has been negated already. A token's state gives a, g and o:

    log-odds = bias + sum(a (sum_k e_k (1 + g_k) + o)) / (1 + sum(a^2 s))^power

    At the start a = 1, g = o = 0 and power = 1/2, which is the linear model but for the 1.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.widen = nn.Linear(8, config.d_model)
        self.gates = nn.Linear(config.d_model, 5)
        for parameter in self.parameters():  # so that a pretrained stack starts undisturbed
            nn.init.zeros_(parameter)
        self.bias, self.power = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.full((1,), 0.5))

    def embed(self, evidence: Tensor, lengths: Tensor) -> Tensor:
        """[..., 4] and [...] -> [..., D], to be added to the tokens' embeddings."""
        length = lengths.clamp(min=1).float().log().unsqueeze(-1) / 2 - 2  # 0 at 55 tokens
        return self.widen(torch.cat([evidence, evidence[..., :3].abs(), length], dim=-1)).float()

    def forward(self, x: Tensor, evidence: Tensor, mask: Tensor, texts: ByText = PADDED) -> Tensor:
        """x [B, L, D] and evidence [B, L, 4] -> logits [B, 2]"""
        log_a, g, o = self.gates(x).float().split([1, 3, 1], dim=-1)
        e, s = evidence.split([3, 1], dim=-1)
        a = log_a.clamp(max=MAX_LOG_WEIGHT).exp() * mask.unsqueeze(-1).float()
        gated = (e * (1 + g)).sum(dim=-1, keepdim=True) + OWN_SCALE * o
        total, size = texts.sum_by_text(torch.cat([a * gated, a * a * s], dim=-1)).unbind(-1)
        log_odds = self.bias + total / (1 + size) ** self.power
        return torch.stack([-log_odds, log_odds], dim=-1) / 2
