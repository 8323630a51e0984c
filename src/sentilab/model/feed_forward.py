"""The feed-forward network transforms each token's vector, without looking at other tokens."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import Dropout

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "gelu_tanh": partial(nn.GELU, "tanh"),  # GPT-2 uses this approximation.
    "swiglu": nn.SiLU,
    "geglu": nn.GELU,
}


class FeedForward(nn.Module):
    """This layer widens each token's vector, applies an activation, and narrows it again.

    With ReLU, which is the default, or with GELU, the output is W_down activation(W_up x).
    The gated variants SwiGLU and GeGLU multiply two projections element by element, and so give
    W_down (activation(W_gate x) * W_up x).
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        gated = config.has_gated_ffn
        bias = config.bias and not gated
        self.up = nn.Linear(config.d_model, config.ffn_width, bias=bias)
        self.gate = nn.Linear(config.d_model, config.ffn_width, bias=False) if gated else None
        # Within a mixture of experts, `config.ffn` names no activation, and GELU is used.
        self.activation = ACTIVATIONS.get(config.ffn, nn.GELU)()
        self.dropout = Dropout(config.ffn_dropout)
        self.down = nn.Linear(config.ffn_width, config.d_model, bias=bias)

    def forward(self, x: Tensor, layout: object = None) -> Tensor:
        """Return a new vector for each token in x [..., D]. The block's `layout` is not needed."""
        if self.gate is None:
            hidden = self.activation(self.up(x))
        else:
            hidden = self.activation(self.gate(x)) * self.up(x)
        return self.down(self.dropout(hidden))
