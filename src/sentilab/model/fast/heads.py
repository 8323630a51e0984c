"""The heads on a packed stack. These are the models that runs train and save."""

from typing import Any

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.doubt import Doubt
from sentilab.model.encoder_decoder import EncoderDecoder
from sentilab.model.fast.head_loss import head_loss
from sentilab.model.fast.layout import Layout, Padded
from sentilab.model.fast.stack import PackedTransformer, embed
from sentilab.model.gate import LINEAR_SHARE, Gate, students_share, terms_of
from sentilab.model.heads import SequenceClassifier, TransformerLM
from sentilab.model.pooling import POOLINGS
from sentilab.model.wide import NgramClassifier


class PackedClassifier(SequenceClassifier):
    encoder: PackedTransformer

    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int, classes: int) -> None:
        super().__init__(PackedTransformer(config, vocab_size, max_length), classes)
        self.register_state_dict_post_hook(_to_stored_names)
        self.register_load_state_dict_pre_hook(_from_stored_names)

    def layout_for(self, ids: Tensor, lengths: Tensor) -> Layout:
        return self.encoder.layout_for(ids, lengths)

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        layout = layout or self.layout_for(ids, lengths)
        return self.classify(embed(self.encoder.embedding, ids, layout), layout)

    def classify(self, embedded: Tensor, layout: Layout) -> Tensor:
        x, packs = self.encoder.encode(embedded, layout), type(self.pooling) in POOLINGS.values()
        pooled = self.pooling(x, layout.real, layout) if packs else self.pooling(*layout.unpack(x))
        return self.head(self.dropout(self.hidden(pooled)))


class WideAndDeep(PackedClassifier):
    """logits = a * linear model + b * Transformer (Cheng et al. 2016).

    The two learn apart. Until a recipe sets `mixture` to (a, b), this is the Transformer alone.
    """

    mixture: Tensor

    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int, classes: int) -> None:
        super().__init__(config, vocab_size, max_length, classes)
        self.wide = NgramClassifier(classes, config.pair_window or 0).requires_grad_(False)
        self.register_buffer("mixture", torch.tensor([0.0, 1.0]))
        self.doubt = Doubt(vocab_size) if config.doubt else None

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        if len(self.wide.keys) == 1:  # not yet fitted
            return super().forward(ids, lengths, layout)
        return self.with_linear_part(ids, lengths, layout)[0]

    def with_linear_part(
        self, ids: Tensor, lengths: Tensor, layout: Layout | None = None
    ) -> tuple[Tensor, Tensor]:
        """The logits, and the linear model's margins."""
        wide, deep = self.wide(ids, lengths), super().forward(ids, lengths, layout)
        logits = self.mixture[0] * wide + self.mixture[1] * deep
        return logits if self.doubt is None else logits * self.doubt(ids, lengths), wide


class GatedClassifier(nn.Module):
    """A linear model for two classes, whose evidence a Transformer reweighs: see `Gate`.

    The linear model keeps a share of the verdict. So does a student, if there is one, which reads
    the text alone and makes other mistakes.
    """

    scale: Tensor  # from the linear model's margins to logits
    negators: Tensor  # [V]

    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        self.encoder = PackedTransformer(config, vocab_size, max_length)
        self.wide = NgramClassifier(2, config.pair_window or 0).requires_grad_(False)
        self.gate = Gate(config)
        self.student = (
            PackedClassifier(config, vocab_size, max_length, 2) if config.student else None
        )
        self.register_buffer("scale", torch.ones(1))
        self.register_buffer("negators", torch.zeros(vocab_size))

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        return self.with_linear_part(ids, lengths, layout)[0]

    def with_linear_part(
        self, ids: Tensor, lengths: Tensor, layout: Layout | None = None
    ) -> tuple[Tensor, Tensor]:
        """The logits, and the linear model's, which its evidence adds up to."""
        evidence = self.evidence(ids, lengths)
        layout = layout or self.encoder.layout_for(ids, lengths)
        linear = terms_of(evidence).sum(dim=1, keepdim=True)
        linear = self.scale * self.wide.bias + torch.cat([-linear, linear], dim=1) / 2
        logits = self.classify(self.embed(ids, evidence, layout), evidence, layout)
        logits = logits + LINEAR_SHARE * (linear - logits)
        if self.student is not None:
            share = students_share(lengths.to(ids.device).unsqueeze(1))
            logits = logits + share * (self.student(ids, lengths, layout) - logits)
        return logits, linear

    def evidence(self, ids: Tensor, lengths: Tensor, wide: NgramClassifier | None = None) -> Tensor:
        """In training, `wide` stands in for this model's own linear part."""
        scales = torch.cat([self.scale.expand(3), torch.ones_like(self.scale)])
        return (wide or self.wide).evidence(ids, lengths, self.negators) * scales

    def embed(self, ids: Tensor, evidence: Tensor, layout: Layout) -> Tensor:
        x = embed(self.encoder.embedding, ids, layout)
        return x + self.gate.embed(layout.arrange(evidence), layout.lengths)

    def classify(self, embedded: Tensor, evidence: Tensor, layout: Layout) -> Tensor:
        x = self.encoder.encode(embedded, layout)
        return self.gate(x, layout.arrange(evidence), layout.real, layout)


def _to_stored_names(model: nn.Module, weights: dict[str, Tensor], prefix: str, _: Any) -> None:
    """Saved models call the pooling's layer `importance`."""
    _rename(weights, f"{prefix}pooling.importance.", f"{prefix}importance.")


def _from_stored_names(model: nn.Module, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    _rename(weights, f"{prefix}importance.", f"{prefix}pooling.importance.")


def _rename(weights: dict[str, Tensor], old: str, new: str) -> None:
    for name in [name for name in weights if name.startswith(old)]:
        weights[new + name.removeprefix(old)] = weights.pop(name)


class PackedLM(TransformerLM):
    encoder: PackedTransformer

    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__(PackedTransformer(config, vocab_size, max_length))

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        x, _ = self.encoder(
            ids, lengths, layout or Padded(ids, lengths, self.encoder.config.window_size)
        )
        return x @ self.head.T

    def loss(
        self, ids: Tensor, lengths: Tensor, places: Tensor, answers: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The summed cross-entropy of answers [M] at places [M, (text, position)], and the hits."""
        x, layout = self.encoder(ids, lengths)
        return head_loss(layout.pick(x, places[:, 0], places[:, 1]), self.head, answers)


class PackedEncoderDecoder(EncoderDecoder):
    encoder: PackedTransformer

    def __init__(self, config: ModelConfig, vocab_size: int, max_length: int) -> None:
        super().__init__(PackedTransformer(config, vocab_size, max_length))

    def encode(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x, layout = self.encoder(ids, lengths)
        return layout.unpack(x)

    def loss(
        self, ids: Tensor, lengths: Tensor, places: Tensor, answers: Tensor, written: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As PackedLM's, with places in what the decoder has `written`."""
        x = self.decode(written, *self.encode(ids, lengths))
        return head_loss(x[places[:, 0], places[:, 1]], self.head, answers)


class MaskedTokenModel(nn.Module):
    """In-batch negatives: a hidden token is scored against those hidden with it, not all V."""

    def __init__(self, encoder: PackedTransformer) -> None:
        super().__init__()
        self.encoder = encoder
        self.transform = nn.Linear(encoder.config.d_model, encoder.config.d_model)

    def forward(self, ids: Tensor, lengths: Tensor, hidden: Tensor, answers: Tensor) -> Tensor:
        """hidden [M, 2] holds (text, position), and answers [M] the true ids -> logits [M, M]."""
        x, layout = self.encoder(ids, lengths)
        states, choices = (
            layout.pick(x, hidden[:, 0], hidden[:, 1]),
            self.encoder.embedding.tokens(answers),
        )
        count = len(answers)
        if x.is_cpu and count > 64 and count % 64:  # with few shapes, the bf16 kernels get reused
            states, choices = (
                nn.functional.pad(rows, (0, 0, 0, -count % 64)) for rows in (states, choices)
            )
        return (self.transform(states) @ choices.T)[:count, :count]
