"""The two-layer network that each token passes through alone."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.dropout import Dropout

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "gelu_tanh": partial(nn.GELU, "tanh"),  # GPT-2's approximation
    "swiglu": nn.SiLU,
    "geglu": nn.GELU,
}


class FeedForward(nn.Module):
    """ReLU and GELU: W_down act(W_up x). SwiGLU and GeGLU: W_down (act(W_gate x) * W_up x)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        gated = config.has_gated_ffn
        self.up = nn.Linear(config.d_model, config.ffn_width, bias=not gated)
        self.gate = nn.Linear(config.d_model, config.ffn_width, bias=False) if gated else None
        self.activation = ACTIVATIONS.get(config.ffn, nn.GELU)()  # which experts have
        self.dropout = Dropout(config.ffn_dropout)
        self.down = nn.Linear(config.ffn_width, config.d_model, bias=not gated)

    def forward(self, x: Tensor, layout: object = None) -> Tensor:
        if self.gate is None:
            hidden = self.activation(self.up(x))
        else:
            hidden = self.activation(self.gate(x)) * self.up(x)
        return self.down(self.dropout(hidden))
