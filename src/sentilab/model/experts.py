"""A mixture of experts has many feed-forward networks, and sends each token to k of them.

    p = softmax(W_router x)
    y = sum over the k likeliest experts e of p_e FFN_e(x)

The design is that of Shazeer et al. (2017). The number of weights grows with the number of experts
E, but the work grows only with k. No expert has a capacity limit, so no token is dropped, and a
text's result does not depend on its batch.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sentilab.config import ModelConfig
from sentilab.model.feed_forward import FeedForward
from sentilab.model.layouts import Layout, as_layout


@dataclass
class Routing:
    """A Routing holds each expert's visits and router probability, summed over a batch's tokens."""

    visits: Tensor  # [E]
    probabilities: Tensor  # [E]


def load_balancing_loss(routing: Routing, all_visits: Tensor, k: int) -> Tensor:
    """Return the loss E sum_e f_e P_e (Fedus et al. 2022), which is 1 if experts are used equally.

    f_e is an expert's share of the visits, and P_e is its mean probability. Only P has a gradient.
    `all_visits` [E] counts the visits in all training processes together.
    """
    total = all_visits.sum().clamp(min=1)
    return len(all_visits) * (all_visits / total) @ (routing.probabilities * k / total)


class MixtureOfExperts(nn.Module):
    """This layer routes each token to k feed-forward experts, and sums their weighted outputs."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.k = config.experts_per_token
        self.router = nn.Linear(config.d_model, config.experts, bias=False)
        self.experts = nn.ModuleList(FeedForward(config) for _ in range(config.experts))
        self.routing: Routing | None = None  # This records the last training batch.

    # An expert's input has a new shape in every batch, which makes bf16 slow on a CPU.
    @torch.autocast("cpu", enabled=False)
    def forward(self, x: Tensor, layout: Layout | Tensor) -> Tensor:
        """Return a new vector for each token in x [..., D], in the same shape."""
        mask = as_layout(layout).real
        places = mask.flatten().nonzero().squeeze(1)  # Padding visits no expert.
        tokens = x.flatten(0, -2).float().index_select(0, places)  # [N, D]
        probabilities, weights, chosen = self.route(tokens)
        visits = chosen.flatten().bincount(minlength=len(self.experts))
        if self.training:
            self.routing = Routing(visits.float(), probabilities.sum(dim=0))

        order = chosen.flatten().argsort(stable=True)  # This sorts the N * k visits by expert.
        visitors = order // self.k
        queues = tokens.index_select(0, visitors).split(visits.tolist())
        answers = [expert(queue) for expert, queue in zip(self.experts, queues, strict=True)]
        weighted = torch.cat(answers) * weights.flatten()[order, None]
        y = weighted.new_zeros(mask.numel(), x.shape[-1]).index_add(0, places[visitors], weighted)
        return y.view_as(x).to(x.dtype)

    def route(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Choose k experts for each token in x [..., D].

        Return all experts' probabilities [..., E], the chosen experts' weights [..., k], and the
        chosen experts' indices [..., k].
        """
        probabilities = self.router(x).float().softmax(dim=-1)
        weights, chosen = probabilities.topk(self.k)
        # A single normalised weight would always be 1, and the router would learn nothing.
        if self.k > 1:
            weights = weights / weights.sum(dim=-1, keepdim=True)
        return probabilities, weights, chosen
