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
OWN_SCALE = 0.3  # what the Transformer adds by itself is learned more slowly: it overfits first


def log_odds_of(evidence: Tensor) -> Tensor:
    """[..., L, 3] -> [...]: what the linear model makes of it, without its bias."""
    u, n, s = evidence.sum(dim=-2).unbind(-1)
    return (u + n) / s.clamp(min=1).sqrt()


class Gate(nn.Module):
    """For two classes. A token's evidence is (u, n, s): the log-odds of the token itself, those of
    the n-grams that end at it, and 1 / how often the text has it. From its state come a, g, h, o:

    log-odds = bias + sum(a (u (1 + g) + n (1 + h) + o)) / (1 + sum(a^2 s))^power

    At the start a = 1, g = h = o = 0 and power = 1/2, which is the linear model but for the 1.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.widen = nn.Linear(6, config.d_model)
        self.gates = nn.Linear(config.d_model, 4)
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)
        self.bias, self.power = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.full((1,), 0.5))

    def embed(self, evidence: Tensor, lengths: Tensor) -> Tensor:
        """[..., 3] and [...] -> [..., D], to be added to the tokens' embeddings."""
        length = lengths.clamp(min=1).float().log().unsqueeze(-1) / 2 - 2  # 0 at 55 tokens
        return self.widen(torch.cat([evidence, evidence[..., :2].abs(), length], dim=-1)).float()

    def forward(self, x: Tensor, evidence: Tensor, mask: Tensor, texts: ByText = PADDED) -> Tensor:
        """x [B, L, D] and evidence [B, L, 3] -> logits [B, 2]"""
        log_a, g, h, o = self.gates(x).float().unbind(-1)
        (u, n, s), a = evidence.unbind(-1), log_a.clamp(max=MAX_LOG_WEIGHT).exp() * mask.float()
        terms = torch.stack([a * (u * (1 + g) + n * (1 + h) + OWN_SCALE * o), a * a * s], dim=-1)
        total, size = texts.sum_by_text(terms).unbind(-1)
        log_odds = self.bias + total / (1 + size) ** self.power
        return torch.stack([-log_odds, log_odds], dim=-1) / 2
