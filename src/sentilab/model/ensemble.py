"""Members, their weights and one calibration: the classifier that a run saves.

    logits = penalty(text) * sum_k weight_k(length) * member_k(text) / temperature

A lone model is an ensemble of one. recipes/ensembling.py fits the weights and the temperature.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.gate import GatedClassifier
from sentilab.model.heads import SequenceClassifier
from sentilab.model.layouts import Layout, padding_mask
from sentilab.model.linear import LinearClassifier
from sentilab.model.member import Member
from sentilab.model.transformer import Transformer
from sentilab.model.wide import NgramClassifier

MIDDLE_LENGTH = 288  # tokens, at which a weight is halfway between its two values


def _transformer(config: ModelConfig, vocab_size: int, max_length: int, classes: int) -> Member:
    return SequenceClassifier(Transformer(config, vocab_size, max_length), classes)


# How to build each member, by the name that a saved model gives it.
MEMBERS: dict[str, Callable[[ModelConfig, int, int, int], Member]] = {
    "transformer": _transformer,
    "student": _transformer,
    "gate": lambda config, vocab_size, max_length, _: GatedClassifier(
        Transformer(config, vocab_size, max_length)
    ),
    "linear": lambda config, _, __, classes: NgramClassifier(classes, config.pair_window or 0),
    "nbsvm": lambda _, __, ___, classes: LinearClassifier(classes),
}


def weight_at(weights: Sequence[float], lengths: Tensor) -> Tensor | float:
    """A member has two weights: one for the shortest texts, and one for the longest."""
    short, long = weights
    if short == long:
        return long
    return long + (short - long) / (1 + lengths / MIDDLE_LENGTH)


class OutOfDistributionPenalty(nn.Module):
    """Less confidence in a text whose tokens training never saw, which is likely off the topic.

    It is a factor for the logits, min(1, the text's share of familiar tokens / the usual share)^2,
    and so changes no label. Until `learn` is called, it is 1.
    """

    familiar: Tensor  # [V], 0 or 1
    usual: Tensor

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.register_buffer("familiar", torch.zeros(vocab_size, dtype=torch.uint8))
        self.register_buffer("usual", torch.zeros(1))

    def learn(self, counts: Tensor) -> None:
        """From each token's count. By Good-Turing, new tokens are as common as those seen once."""
        self.familiar[counts.nonzero().flatten().to(self.familiar.device)] = 1
        self.usual.fill_(1 - (counts == 1).sum() / counts.sum().clamp(min=1))

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, L] and lengths [B] -> [B, 1]"""
        real = padding_mask(ids, lengths).float()
        known = (self.familiar[ids].float() * real).sum(dim=1, keepdim=True)
        expected = self.usual * real.sum(dim=1, keepdim=True)
        return ((1 + known) / (1 + expected)).clamp(max=1).square()


class Ensemble(nn.Module):
    def __init__(
        self,
        members: Mapping[str, Member],
        weights: Mapping[str, Sequence[float]],
        temperature: float = 1.0,
        penalty: OutOfDistributionPenalty | None = None,
    ) -> None:
        super().__init__()
        self.members: Any = nn.ModuleDict(members)
        self.weights = weights
        self.temperature = temperature
        self.penalty = penalty

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        """ids [B, L] and lengths [B] -> calibrated logits [B, classes]"""
        return self.with_linear_part(ids, lengths, layout)[0]

    def with_linear_part(
        self, ids: Tensor, lengths: Tensor, layout: Layout | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The logits, and those of its linear model alone, if it has one."""
        of_members, of_linear = {}, None
        for name, member in self.members.items():
            of_members[name], linear = member.with_linear_part(ids, lengths, layout)
            of_linear = of_linear if linear is None else linear
        logits = self.mix(of_members, lengths.to(ids.device))
        if self.penalty is not None:
            logits = logits * self.penalty(ids, lengths)
        return logits / self.temperature, of_linear

    def mix(self, logits: Mapping[str, Tensor], lengths: Tensor) -> Tensor:
        """The weighted sum of each member's logits [B, classes]."""
        first, *others = (
            weight_at(self.weights[name], lengths.unsqueeze(1)) * logits[name] for name in logits
        )
        return sum(others, first)

    def describe(self) -> str:
        return ", beside ".join(member.describe() for member in self.members.values())

    # A lone member's tensors keep their own names, so that its file also loads into it alone.
    def _stored_module(self) -> Any:
        first, *others = self.members.values()
        return super() if others or self.penalty else first

    def state_dict(self, *args: Any, **options: Any) -> Any:
        return self._stored_module().state_dict(*args, **options)

    def load_state_dict(self, *args: Any, **options: Any) -> Any:
        return self._stored_module().load_state_dict(*args, **options)
