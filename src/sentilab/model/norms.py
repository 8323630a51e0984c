"""A norm rescales each token's vector, so that its size stays steady from layer to layer."""

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig


class RMSNorm(nn.Module):
    """This norm divides a vector by its root mean square (Zhang and Sennrich 2019).

    Unlike LayerNorm, it does not subtract the mean, and it adds no bias.
    """

    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x: Tensor) -> Tensor:
        mean_square = x.float().square().mean(dim=-1, keepdim=True)
        return (self.weight * x * torch.rsqrt(mean_square + self.eps)).to(x.dtype)


def build_norm(config: ModelConfig) -> nn.Module:
    """Return the norm that the config names, for vectors of the model's width."""
    if config.norm_type == "rms":
        return RMSNorm(config.d_model, config.norm_eps)
    return nn.LayerNorm(config.d_model, config.norm_eps, bias=config.bias)
