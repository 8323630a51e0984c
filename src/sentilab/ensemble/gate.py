"""A Transformer that reweighs a linear model's evidence, token by token.

The linear model knows which way each n-gram points, and takes it the same wherever it stands. The
Transformer says what it is worth here: little in a plot summary or before "but", more in a closing
verdict, and the opposite after "not".
"""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.ensemble.member import Member, describe_transformer
from sentilab.ensemble.wide import NgramClassifier
from sentilab.model.layouts import Layout, as_layout
from sentilab.model.pooling import mean_of
from sentilab.model.transformer import Transformer, padded_layout

MAX_LOG_WEIGHT = 8.0
LINEAR_SHARE = 0.35  # of the verdict, which steadies a gate that has learned from one pass
OWN_SCALE = 0.3  # what the Transformer adds by itself is learned more slowly: it overfits first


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

    def forward(self, x: Tensor, evidence: Tensor, layout: Layout | Tensor) -> Tensor:
        """x [..., D] and evidence [..., 4] -> logits [B, 2]"""
        layout = as_layout(layout)
        log_a, g, o = self.gates(x).float().split([1, 3, 1], dim=-1)
        e, s = evidence.split([3, 1], dim=-1)
        a = log_a.clamp(max=MAX_LOG_WEIGHT).exp() * layout.real.unsqueeze(-1).float()
        gated = (e * (1 + g)).sum(dim=-1, keepdim=True) + OWN_SCALE * o
        total, size = layout.sum_by_text(torch.cat([a * gated, a * a * s], dim=-1)).unbind(-1)
        log_odds = self.bias + total / (1 + size) ** self.power
        return torch.stack([-log_odds, log_odds], dim=-1) / 2


class GatedClassifier(Member):
    """A linear model for two classes, and a gate on it. Each has a share of the verdict."""

    scale: Tensor  # from the linear model's margins to logits
    negators: Tensor  # [V]

    def __init__(self, encoder: Transformer) -> None:
        super().__init__()
        self.encoder = encoder
        self.linear = NgramClassifier(2, encoder.config.pair_window or 0)
        self.gate = Gate(encoder.config)
        self.register_buffer("scale", torch.ones(1))
        self.register_buffer("negators", torch.zeros(encoder.embedding.tokens.num_embeddings))

    def fast_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self(ids, lengths, self.encoder.fastest_layout(ids, lengths))

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        evidence = self.evidence(ids, lengths, self.linear)
        # The evidence adds up to the linear model's own log-odds.
        distinct_tokens = evidence[..., 3].sum(dim=-1, keepdim=True).clamp(min=1)
        log_odds = (evidence[..., :3].sum(dim=-1) / distinct_tokens.sqrt()).sum(1, keepdim=True)
        linear = self.scale * self.linear.bias + torch.cat([-log_odds, log_odds], dim=1) / 2
        gated = self.reweigh(ids, evidence, layout or padded_layout(ids, lengths))
        return gated + LINEAR_SHARE * (linear - gated)

    def linear_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self.scale * self.linear(ids, lengths)

    def evidence(self, ids: Tensor, lengths: Tensor, linear: NgramClassifier) -> Tensor:
        """[B, L, 4]. In training, it comes from a linear model that has not seen the text."""
        scales = torch.cat([self.scale.expand(3), torch.ones_like(self.scale)])
        return linear.evidence(ids, lengths, self.negators) * scales

    def reweigh(self, ids: Tensor, evidence: Tensor, layout: Layout) -> Tensor:
        """The gate's own logits, [B, 2]."""
        evidence = layout.arrange(evidence)
        return self.gate(self._hidden_states(ids, evidence, layout), evidence, layout)

    def embed(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the mean [B, D] of each text's hidden states, since a gate has no pooling."""
        layout = self.encoder.fastest_layout(ids, lengths)
        evidence = layout.arrange(self.evidence(ids, lengths, self.linear))
        return mean_of(self._hidden_states(ids, evidence, layout), layout.real, layout)

    def _hidden_states(self, ids: Tensor, evidence: Tensor, layout: Layout) -> Tensor:
        x = self.encoder.embedding(ids, layout) + self.gate.embed(evidence, layout.lengths)
        return self.encoder.encode(x, layout)

    def describe(self) -> str:
        return f"{self.linear.describe()}, gated by {describe_transformer(self.encoder)}"
