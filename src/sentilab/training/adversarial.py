"""Adversarial training on embeddings (Miyato et al. 2017): learn from each text at its hardest."""

from collections.abc import Callable

import torch
from torch import Tensor

from sentilab.model.fast.heads import PackedClassifier
from sentilab.model.fast.stack import embed


def adversarial_logits(
    model: PackedClassifier,
    ids: Tensor,
    lengths: Tensor,
    loss: Callable[[Tensor], Tensor],
    epsilon: float,
) -> Tensor:
    """Those of x + epsilon |x| g / |g|, for a text's embeddings x and g = d loss / dx."""
    layout = model.layout_for(ids, lengths)
    x = embed(model.encoder.embedding, ids, layout)

    def norm(vectors: Tensor) -> Tensor:
        """For each token, that of its whole text."""
        squares = (vectors.square().sum(dim=-1) * layout.real).unsqueeze(-1)
        return layout.arrange(layout.sum_by_text(squares).sqrt().expand_as(ids)).unsqueeze(-1)

    clean = x.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(model.classify(clean, layout)), clean)
    return model.classify(
        x + epsilon * norm(x.detach()) * gradient / norm(gradient).clamp(min=1e-12), layout
    )
