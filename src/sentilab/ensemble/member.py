"""What an ensemble asks of its members."""

import torch
from torch import Tensor, nn

from sentilab.model.heads import SequenceClassifier
from sentilab.model.ngrams import NgramTable, take_stored_sizes
from sentilab.model.transformer import Transformer


class Member(nn.Module):
    """A member turns texts into logits. A plain SequenceClassifier also serves as a member."""

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, classes]"""
        raise NotImplementedError

    def fast_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the same logits as a direct call. A member that can skip padding does so here."""
        return self(ids, lengths)

    def linear_logits(self, ids: Tensor, lengths: Tensor) -> Tensor | None:
        """Of the linear model that it is or holds, if there is one."""
        return None

    def describe(self) -> str:
        """For a model card, as in "a linear model on n-grams"."""
        return f"a {type(self).__name__}"


AnyMember = Member | SequenceClassifier


def describe_transformer(stack: Transformer) -> str:
    """Return a few words on a Transformer's size, for a model card."""
    return f"a {stack.config.num_layers}-layer Transformer, {stack.config.d_model} wide"


class NgramModel(Member):
    """A linear model. A solver fits it, so the Trainer leaves its weights alone."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.table = NgramTable(torch.zeros(1, dtype=torch.int64), torch.zeros(1, classes))
        self.bias = nn.Parameter(torch.zeros(classes), requires_grad=False)
        self.register_load_state_dict_pre_hook(take_stored_sizes)

    def keys_of(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """[B, L, K]: a key for each n-gram that ends at a token, or -1."""
        raise NotImplementedError

    def linear_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self(ids, lengths)

    def describe(self) -> str:
        return "a linear model on n-grams"
