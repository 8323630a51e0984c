"""This module defines the interface of a member, which is one of the models in an ensemble."""

from typing import Any

import torch
from torch import Tensor, nn

from sentilab.model.heads import SequenceClassifier
from sentilab.model.ngrams import NgramTable, resize_to_stored_weights
from sentilab.model.transformer import Transformer


class Member(nn.Module):
    """A member turns texts into logits. A plain SequenceClassifier also serves as a member."""

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return logits [B, classes] for token ids [B, L] and text lengths [B]."""
        raise NotImplementedError

    def fast_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the same logits as a direct call. A member that can skip padding does so here."""
        return self(ids, lengths)

    def linear_logits(self, ids: Tensor, lengths: Tensor) -> Tensor | None:
        """Return the logits of the linear model that this member is or contains, or else None."""
        return None

    def describe(self) -> str:
        """Return a phrase for a model card, such as "a linear model on n-grams"."""
        return f"a {type(self).__name__}"


AnyMember = Member | SequenceClassifier


def first_with_transformer(model: nn.Module) -> Any:
    """Return the first part of a model whose `encoder` is a Transformer, or None."""
    parts = model.modules()
    return next((p for p in parts if isinstance(getattr(p, "encoder", None), Transformer)), None)


def describe_transformer(stack: Transformer) -> str:
    """Return a few words on a Transformer's size, for a model card."""
    return f"a {stack.config.num_layers}-layer Transformer, {stack.config.d_model} wide"


class NgramModel(Member):
    """An NgramModel is a linear model with a row of weights for each known n-gram.

    A solver fits the weights, so they need no gradients and the Trainer leaves them alone.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.table = NgramTable(torch.zeros(1, dtype=torch.int64), torch.zeros(1, classes))
        self.bias = nn.Parameter(torch.zeros(classes), requires_grad=False)
        self.register_load_state_dict_pre_hook(resize_to_stored_weights)

    def lookup_keys(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the keys [B, L, K] of the K n-grams that end at each token, with -1 for none."""
        raise NotImplementedError

    def linear_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self(ids, lengths)

    def describe(self) -> str:
        return "a linear model on n-grams"
