"""What an ensemble asks of its members."""

from torch import Tensor, nn

from sentilab.model.layouts import Layout


class Member(nn.Module):
    """A model that turns texts into logits."""

    def forward(self, ids: Tensor, lengths: Tensor, layout: Layout | None = None) -> Tensor:
        """ids [B, L] and lengths [B] -> logits [B, classes]. An export brings its own layout."""
        raise NotImplementedError

    def with_linear_part(
        self, ids: Tensor, lengths: Tensor, layout: Layout | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The logits, and those of the linear model that it is or holds, for the price of one."""
        return self(ids, lengths, layout), None

    def describe(self) -> str:
        """For a model card, as in "a linear model on n-grams"."""
        return f"a {type(self).__name__}"
