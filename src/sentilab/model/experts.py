"""A mixture of experts (Shazeer et al. 2017): many feed-forwards, of which a token visits k.

    p = softmax(W_router x)
    y = sum over the k likeliest experts e of p_e FFN_e(x)

The weights grow with the number of experts E, and the work with k alone. No expert has a capacity,
so no token is dropped, and a text's result does not depend on its batch.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.feed_forward import FeedForward
from sentilab.model.layouts import Layout, as_layout


@dataclass
class Routing:
    """Summed over a batch's tokens."""

    visits: Tensor  # [E]
    probabilities: Tensor  # [E]


def load_balancing_loss(routing: Routing, all_visits: Tensor, k: int) -> Tensor:
    """E sum_e f_e P_e (Fedus et al. 2022), which is 1 if the experts are used alike.

    f_e is an expert's share of the visits, and P_e its mean probability. Only P has a gradient.
    """
    total = all_visits.sum().clamp(min=1)
    return len(all_visits) * (all_visits / total) @ (routing.probabilities * k / total)


class MixtureOfExperts(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.k = config.experts_per_token
        self.router = nn.Linear(config.d_model, config.experts, bias=False)
        self.experts = nn.ModuleList(FeedForward(config) for _ in range(config.experts))
        self.routing: Routing | None = None  # of the last training batch

    # On a CPU, bf16 products are slow in ever new shapes, which is what experts get.
    @torch.autocast("cpu", enabled=False)
    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        """x [..., D] -> [..., D]"""
        mask = as_layout(layout).real
        places = mask.flatten().nonzero().squeeze(1)  # padding visits no expert
        tokens = x.flatten(0, -2).float().index_select(0, places)  # [N, D]
        probabilities, weights, chosen = self.route(tokens)
        visits = chosen.flatten().bincount(minlength=len(self.experts))
        if self.training:
            self.routing = Routing(visits.float(), probabilities.sum(dim=0))

        order = chosen.flatten().argsort(stable=True)  # the N k visits, expert by expert
        visitors = order // self.k
        queues = tokens.index_select(0, visitors).split(visits.tolist())
        answers = [expert(queue) for expert, queue in zip(self.experts, queues, strict=True)]
        weighted = torch.cat(answers) * weights.flatten()[order, None]
        y = weighted.new_zeros(mask.numel(), x.shape[-1]).index_add(0, places[visitors], weighted)
        return y.view_as(x).to(x.dtype)

    def route(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[..., D] -> p [..., E], and the weights and numbers of the chosen experts, [..., k]."""
        probabilities = self.router(x).float().softmax(dim=-1)
        weights, chosen = probabilities.topk(self.k)
        if self.k > 1:  # a single weight would always be 1, and the router would learn nothing
            weights = weights / weights.sum(dim=-1, keepdim=True)
        return probabilities, weights, chosen
