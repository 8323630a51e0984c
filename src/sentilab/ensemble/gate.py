"""A gate is a Transformer that reweighs a linear model's evidence, token by token.

The linear model knows which class each n-gram points to, but gives an n-gram the same weight in
every context. The Transformer says how much the n-gram is worth in its context. An n-gram may count
little in a plot summary or before "but", more in a closing verdict, and negatively after "not".
"""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.ensemble.member import Member, describe_transformer
from sentilab.ensemble.wide import NgramClassifier
from sentilab.model.layouts import Layout, as_layout
from sentilab.model.pooling import masked_mean
from sentilab.model.transformer import Transformer, padded_layout

MAX_LOG_WEIGHT = 8.0
# The ungated linear model has this share of the logits, which steadies a gate that has trained for
# only one epoch.
LINEAR_SHARE = 0.35
OWN_SCALE = 0.3  # The Transformer's own term overfits first, so this factor slows its learning.


class Gate(nn.Module):
    """A Gate turns hidden states and a linear model's evidence into logits for two classes.

    Each token's evidence is four numbers:

        e1  the log-odds of the token itself
        e2  the log-odds of the other n-grams that end at the token, if they have no negator
        e3  the log-odds of the n-grams that end at the token and have a negator
        s   1 / the number of times that the token occurs in the text

    e3 is kept apart because an n-gram such as "not good" has been negated already. From each
    token's hidden state, the gate computes a weight a, three gains g_k and its own term o:

        log-odds = bias + sum(a (sum_k e_k (1 + g_k) + o)) / (1 + sum(a^2 s))^power

    The outer sums run over the tokens. Training starts at a = 1, g = o = 0 and power = 1/2, which
    gives the linear model except for the 1 in the denominator.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.widen = nn.Linear(8, config.d_model)
        self.gates = nn.Linear(config.d_model, 5)
        # Starting at zero leaves a pretrained Transformer undisturbed.
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.bias, self.power = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.full((1,), 0.5))

    def embed(self, evidence: Tensor, lengths: Tensor) -> Tensor:
        """Return vectors [..., D] to add to the token embeddings.

        They encode each token's evidence [..., 4] and the length [...] of the token's text.
        """
        length = lengths.clamp(min=1).float().log().unsqueeze(-1) / 2 - 2  # This is 0 at 55 tokens.
        return self.widen(torch.cat([evidence, evidence[..., :3].abs(), length], dim=-1)).float()

    def forward(self, x: Tensor, evidence: Tensor, layout: Layout | Tensor) -> Tensor:
        """Return logits [B, 2] from hidden states `x` [..., D] and evidence [..., 4]."""
        layout = as_layout(layout)
        log_a, g, o = self.gates(x).float().split([1, 3, 1], dim=-1)
        e, s = evidence.split([3, 1], dim=-1)
        a = log_a.clamp(max=MAX_LOG_WEIGHT).exp() * layout.real.unsqueeze(-1).float()
        gated = (e * (1 + g)).sum(dim=-1, keepdim=True) + OWN_SCALE * o
        total, size = layout.sum_by_text(torch.cat([a * gated, a * a * s], dim=-1)).unbind(-1)
        log_odds = self.bias + total / (1 + size) ** self.power
        return torch.stack([-log_odds, log_odds], dim=-1) / 2


class GatedClassifier(Member):
    """A GatedClassifier blends the logits of a two-class linear model with those of its gate."""

    scale: Tensor  # This factor turns the linear model's margins into logits.
    negators: Tensor  # This mask [V] is 1 for tokens such as "not".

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
        """Return each token's evidence [B, L, 4] from `linear`, scaled from margins to logits.

        In training, `linear` is an out-of-fold model, which has not seen the text.
        """
        scales = torch.cat([self.scale.expand(3), torch.ones_like(self.scale)])
        return linear.evidence(ids, lengths, self.negators) * scales

    def reweigh(self, ids: Tensor, evidence: Tensor, layout: Layout) -> Tensor:
        """Return the gate's logits [B, 2], before they are blended with the linear model's."""
        evidence = layout.arrange(evidence)
        return self.gate(self._hidden_states(ids, evidence, layout), evidence, layout)

    def embed(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the mean [B, D] of each text's hidden states, since a gate has no pooling."""
        layout = self.encoder.fastest_layout(ids, lengths)
        evidence = layout.arrange(self.evidence(ids, lengths, self.linear))
        return masked_mean(self._hidden_states(ids, evidence, layout), layout.real, layout)

    def _hidden_states(self, ids: Tensor, evidence: Tensor, layout: Layout) -> Tensor:
        """Run the Transformer on token embeddings to which the evidence has been added."""
        x = self.encoder.embedding(ids, layout) + self.gate.embed(evidence, layout.lengths)
        return self.encoder.encode(x, layout)

    def describe(self) -> str:
        return f"{self.linear.describe()}, gated by {describe_transformer(self.encoder)}"
