"""Members, their weights and one calibration: the classifier that a run saves.

    logits = penalty(text) * sum_k weight_k(length) * member_k(text) / temperature

A lone model is an ensemble of one. With a cascade, the linear member answers alone where it is
sure. recipes/steps/ensembling.py fits the weights and the temperature.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.data.tokens import SCORING_TOKENS, TextTokenizer
from sentilab.ensemble.cascade import Cascade
from sentilab.ensemble.gate import GatedClassifier
from sentilab.ensemble.member import AnyMember, Member, NgramModel, describe_transformer
from sentilab.ensemble.nbsvm import LinearClassifier
from sentilab.ensemble.wide import NgramClassifier
from sentilab.model.heads import SequenceClassifier
from sentilab.model.layouts import padding_mask, text_lengths
from sentilab.model.transformer import Transformer

MIDDLE_LENGTH = 288  # tokens, at which a weight is halfway between its two values


def _transformer(config: ModelConfig, tokenizer: TextTokenizer, classes: int) -> SequenceClassifier:
    text = tokenizer.cut_to(config.context)
    encoder = Transformer(config, tokenizer.vocab_size, text.max_length)
    return SequenceClassifier(encoder, classes, text.tail)


# How to build each member, by the name that a saved model gives it.
MEMBERS: dict[str, Callable[[ModelConfig, TextTokenizer, int], AnyMember]] = {
    "transformer": _transformer,
    "student": _transformer,
    "gate": lambda config, tokenizer, _: GatedClassifier(
        Transformer(config, tokenizer.vocab_size, tokenizer.max_length)
    ),
    "linear": lambda config, _, classes: NgramClassifier(classes, config.pair_window or 0),
    "nbsvm": lambda _, __, classes: LinearClassifier(classes),
}
WITH_A_STACK = {"transformer", "student", "gate"}  # those that the config's sizes describe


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
        members: Mapping[str, AnyMember],
        weights: Mapping[str, Sequence[float]],
        temperature: float = 1.0,
        penalty: OutOfDistributionPenalty | None = None,
        cascade: Cascade | None = None,
    ) -> None:
        super().__init__()
        self.members: Any = nn.ModuleDict(members)
        self.weights = weights
        self.temperature = temperature
        self.penalty = penalty
        self.cascade = cascade

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Return calibrated logits [B, classes]. The arguments are a SequenceClassifier's."""
        lengths = text_lengths(input_ids, attention_mask)
        return self.with_parts(input_ids, lengths, skip_padding=False)[0]

    def fast_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the same logits as a direct call, but skip the work on padding where that pays."""
        return self.with_parts(ids, lengths)[0]

    def with_parts(
        self, ids: Tensor, lengths: Tensor, ask_all: bool = False, skip_padding: bool = True
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits, and those of each member alone. A linear model within one is "linear".

        Where a member's logits would not count, it is not asked and they are 0, unless `ask_all`.
        """
        parts: dict[str, Tensor] = {}
        for name, member in self.members.items():
            linear = member.linear_logits(ids, lengths) if isinstance(member, Member) else None
            if linear is not None:
                parts["linear"] = linear
            logits_of = member.fast_logits if skip_padding else member
            may_skip = "linear" in parts and not ask_all
            if isinstance(member, NgramModel):
                parts[name] = parts["linear"]
            elif may_skip and not any(self.weights[name]):
                parts[name] = torch.zeros_like(parts["linear"])
            elif may_skip and self.cascade:
                parts[name] = self.cascade.ask(logits_of, ids, lengths, parts["linear"])
            else:
                parts[name] = logits_of(ids, lengths)
        logits = self.mix(parts, lengths.to(ids.device))
        if self.penalty is not None:
            logits = logits * self.penalty(ids, lengths)
        return logits / self.temperature, parts

    @property
    def scoring_tokens(self) -> int:
        """Return how many tokens to score at once. Linear members are quicker in large batches."""
        is_linear = all(isinstance(member, NgramModel) for member in self.members.values())
        return 4 * SCORING_TOKENS if is_linear or self.cascade else SCORING_TOKENS

    def asks(self, name: str, margins: Tensor, lengths: Tensor) -> Tensor:
        """Whether that member counts for each text, given the linear member's margins: [B]."""
        if self.cascade and any(self.weights[name]):
            return self.cascade.share(margins, lengths).flatten() > 0
        return torch.full((len(margins),), any(self.weights[name]))

    def mix(self, logits: Mapping[str, Tensor], lengths: Tensor) -> Tensor:
        """The weighted sum of each member's logits [B, classes]."""
        first, *others = (
            weight_at(weights, lengths.unsqueeze(1)) * logits[name]
            for name, weights in self.weights.items()
        )
        mixed = sum(others, first)
        return self.cascade.blend(logits["linear"], mixed, lengths) if self.cascade else mixed

    def describe(self) -> str:
        """Return a few words on each member, for a model card."""
        return ", beside ".join(
            member.describe()
            if isinstance(member, Member)
            else describe_transformer(member.encoder)
            for member in self.members.values()
        )

    # A lone member's tensors keep their own names, so that its file also loads into it alone.
    def _stored_module(self) -> Any:
        first, *others = self.members.values()
        return super() if others or self.penalty else first

    def state_dict(self, *args: Any, **options: Any) -> Any:
        return self._stored_module().state_dict(*args, **options)

    def load_state_dict(self, *args: Any, **options: Any) -> Any:
        return self._stored_module().load_state_dict(*args, **options)
