"""What an ensemble asks of its members."""

from torch import Tensor, nn


class Member(nn.Module):
    """A model that turns texts into logits."""

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, classes]"""
        raise NotImplementedError

    def linear_logits(self, ids: Tensor, lengths: Tensor) -> Tensor | None:
        """Of the linear model that it is or holds, if there is one."""
        return None

    def describe(self) -> str:
        """For a model card, as in "a linear model on n-grams"."""
        return f"a {type(self).__name__}"
