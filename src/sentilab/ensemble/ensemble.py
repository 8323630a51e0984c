"""An ensemble is the classifier that a run saves: members, their weights and one calibration.

A member is a model that turns token ids into logits. The ensemble combines its members as

    logits = penalty(text) * sum_k weight_k(length) * member_k(text) / temperature

A lone model is an ensemble with one member. With a cascade, the linear member answers alone on the
texts about which it is sure. recipes/stages/ensembling.py fits the weights and the temperature.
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

MIDDLE_LENGTH = 288  # At this many tokens, a member's weight is halfway between its two values.


def _build_transformer(
    config: ModelConfig, tokenizer: TextTokenizer, classes: int
) -> SequenceClassifier:
    """Build an untrained Transformer classifier that reads at most `config.context` tokens."""
    text = tokenizer.cut_to(config.context)
    encoder = Transformer(config, tokenizer.vocab_size, text.max_length)
    return SequenceClassifier(encoder, classes, text.tail)


# This maps each member's name in a saved model to a function that builds the member.
MEMBERS: dict[str, Callable[[ModelConfig, TextTokenizer, int], AnyMember]] = {
    "transformer": _build_transformer,
    "student": _build_transformer,
    "gate": lambda config, tokenizer, _: GatedClassifier(
        Transformer(config, tokenizer.vocab_size, tokenizer.max_length)
    ),
    "linear": lambda config, _, classes: NgramClassifier(classes, config.pair_window or 0),
    "nbsvm": lambda _, __, classes: LinearClassifier(classes),
}
# These members contain a Transformer, whose sizes the model config gives.
TRANSFORMER_MEMBERS = "transformer", "gate", "student"


def member_weight(weights: Sequence[float], lengths: Tensor) -> Tensor | float:
    """Return a member's weight for texts of these lengths.

    `weights` holds one weight for the shortest texts and one for the longest. The result moves
    smoothly from the first to the second as the length grows.
    """
    short, long = weights
    if short == long:
        return long
    return long + (short - long) / (1 + lengths / MIDDLE_LENGTH)


class OutOfDistributionPenalty(nn.Module):
    """This layer lowers the confidence for a text with many tokens that training never saw.

    Such a text is probably off topic. The logits are multiplied by

        min(1, the text's share of familiar tokens / the usual share)^2

    The factor is positive, so the likeliest class stays the same. It is 1 until `learn` is called.
    """

    familiar: Tensor  # This mask [V] is 1 for each token that occurred in training.
    usual: Tensor  # This is the expected share of familiar tokens in a new text on the same topic.

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.register_buffer("familiar", torch.zeros(vocab_size, dtype=torch.uint8))
        self.register_buffer("usual", torch.zeros(1))

    def learn(self, counts: Tensor) -> None:
        """Record which tokens occur in training, and their expected share of a new text's tokens.

        `counts` [V] holds each token's count in the training texts. By the Good-Turing estimate,
        unseen tokens are as common as the tokens that were seen once.
        """
        self.familiar[counts.nonzero().flatten().to(self.familiar.device)] = 1
        self.usual.fill_(1 - (counts == 1).sum() / counts.sum().clamp(min=1))

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the factor [B, 1] for each text's logits, from ids [B, L] and lengths [B]."""
        real = padding_mask(ids, lengths).float()
        known = (self.familiar[ids].float() * real).sum(dim=1, keepdim=True)
        expected = self.usual * real.sum(dim=1, keepdim=True)
        return ((1 + known) / (1 + expected)).clamp(max=1).square()


class Ensemble(nn.Module):
    """An Ensemble adds up its members' weighted logits, and calibrates the sum.

    `weights` maps each member's name to its two weights, for the shortest and the longest texts.
    """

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
        """Return calibrated logits [B, classes], from the same inputs as a SequenceClassifier."""
        lengths = text_lengths(input_ids, attention_mask)
        return self.logits_and_parts(input_ids, lengths, skip_padding=False)[0]

    def fast_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the same logits as a direct call, but skip the padding when that is faster."""
        return self.logits_and_parts(ids, lengths)[0]

    def logits_and_parts(
        self, ids: Tensor, lengths: Tensor, ask_all: bool = False, skip_padding: bool = True
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the ensemble's logits, and a dict of each member's own logits.

        The dict also has the key "linear" if a member is or contains a linear model. A member is
        skipped for the texts on which its logits would not count, and gets logits of 0 there.
        `ask_all` runs every member on every text.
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
                parts[name] = self.cascade.run_member(logits_of, ids, lengths, parts["linear"])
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

    def needs_member(self, name: str, margins: Tensor, lengths: Tensor) -> Tensor:
        """Return a mask [B] of the texts for which the member called `name` counts.

        `margins` holds the linear member's raw scores, [B, classes].
        """
        if self.cascade and any(self.weights[name]):
            return self.cascade.share(margins, lengths).flatten() > 0
        return torch.full((len(margins),), any(self.weights[name]))

    def mix(self, logits: Mapping[str, Tensor], lengths: Tensor) -> Tensor:
        """Return the weighted sum [B, classes] of the members' logits, after any cascade."""
        first, *others = (
            member_weight(weights, lengths.unsqueeze(1)) * logits[name]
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

    def _stored_module(self) -> Any:
        """Return the module whose state dict is saved and loaded.

        A lone member without a penalty is stored under its own tensor names, so that the file also
        loads into that member directly.
        """
        first, *others = self.members.values()
        return super() if others or self.penalty else first

    def state_dict(self, *args: Any, **options: Any) -> Any:
        return self._stored_module().state_dict(*args, **options)

    def load_state_dict(self, *args: Any, **options: Any) -> Any:
        return self._stored_module().load_state_dict(*args, **options)
