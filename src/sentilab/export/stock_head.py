"""Our classifier's head, rewritten as the one that transformers has for its family.

We fine-tune with mean pooling and a linear head, as sentence encoders are meant to be read. BERT's
own classifier reads the first token, through a hidden layer. Weights can be set so that it gives
the same probabilities, by two facts:

- Attention whose queries and keys are 0 takes the mean of its values.
- Beside one very large constant, a LayerNorm is linear in all other inputs, if they sum to 0.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from sentilab.config import ModelConfig
from sentilab.errors import UserError
from sentilab.published.families import Family
from sentilab.published.weights import Weights

LARGE = 30_000.0  # that constant, which still fits in float16
LINEAR_TANH = 5e-4  # tanh(x) = x for logits times this
LINEAR_RELU = 50.0  # ReLU and GELU pass on logits plus this
SHRINK, GROW = 1e-3, 10.0  # of a residual, and of what is added to it, so that only that counts


def with_stock_head(
    config: ModelConfig, weights: Weights, family: Family
) -> tuple[ModelConfig, Weights]:
    """`weights` are a SequenceClassifier's."""
    nearest = "first" if config.pooling == "first" else "mean"  # ModernBERT has both
    pooling = family.classifier.get("pooling", nearest)
    head = family.classifier.get("head", "linear")
    averages = (config.pooling, pooling, config.norm) == ("mean", "first", "post")
    has_room = config.head == "linear" and len(weights["head.bias"]) < config.d_model
    if (config.pooling, config.head) != (pooling, head):
        if not (has_room and (config.pooling == pooling or averages)):
            raise UserError(
                f"transformers has no such model with model.pooling={config.pooling} and "
                f"model.head={config.head}. Train with model.pooling={pooling} model.head={head}."
            )
        if averages:
            weights = weights | _averaging_block(config, weights)
            config = replace(config, num_layers=config.num_layers + 1)
        weights = weights | _through_a_hidden_layer(head, weights, config.d_model)
    if head == "linear":  # GPT-2's has no bias, so the last norm adds it
        shift = torch.linalg.pinv(weights["head.weight"]) @ weights["head.bias"]
        weights = weights | {"encoder.norm.bias": weights["encoder.norm.bias"] + shift}
    return replace(config, pooling=pooling, head=head), weights


def _logits_in_front(weights: Weights, width: int) -> tuple[Tensor, Tensor]:
    """A layer [D, D] that gives the logits less their mean, which softmax ignores, and then 0s."""
    layer = torch.cat([weights["head.weight"], weights["head.bias"].unsqueeze(1)], dim=1)
    layer = torch.nn.functional.pad(layer - layer.mean(dim=0), (0, 0, 0, width - len(layer)))
    return layer[:, :-1], layer[:, -1]


def _constant(width: int) -> Tensor:
    return torch.nn.functional.pad(torch.tensor([LARGE]), (width - 1, 0))


def _passing_norm(name: str, width: int) -> Weights:
    """It gives back an input that has the constant: these are that input's deviation and mean."""
    return {
        f"{name}.weight": torch.full((width,), LARGE * math.sqrt(width - 1) / width),
        f"{name}.bias": torch.full((width,), LARGE / width),
    }


def _averaging_block(config: ModelConfig, weights: Weights) -> Weights:
    """One more Post-LN block, after which each token's vector starts with the text's logits."""
    width, classes = config.d_model, len(weights["head.bias"])
    last, new = (f"encoder.blocks.{config.num_layers + step}." for step in (-1, 0))
    block = {
        name.replace(last, new): torch.zeros_like(tensor)
        for name, tensor in weights.items()
        if name.startswith(last)
    }
    for name in (f"{last}feed_forward_norm.weight", f"{last}feed_forward_norm.bias"):
        block[name] = SHRINK * weights[name]
    matrix, bias = _logits_in_front(weights, width)
    block[f"{new}attention.qkv.weight"][2 * width :] = matrix / SHRINK  # the values
    block[f"{new}attention.output.weight"] = GROW * torch.eye(width)
    block[f"{new}attention.output.bias"] = GROW * bias + _constant(width)
    block |= _passing_norm(f"{new}attention_norm", width)
    block |= _passing_norm(f"{new}feed_forward_norm", width)
    return block | {
        "head.weight": torch.eye(classes, width) / GROW,
        "head.bias": torch.zeros(classes),
    }


def _through_a_hidden_layer(head: str, weights: Weights, width: int) -> Weights:
    """The hidden layer works out the logits, and its activation passes them on."""
    classes = len(weights["head.bias"])
    matrix, bias = _logits_in_front(weights, width)
    layers = {"head.weight": torch.eye(classes, width), "head.bias": torch.zeros(classes)}
    if head == "tanh":
        matrix, bias = LINEAR_TANH * matrix, LINEAR_TANH * bias
        layers["head.weight"] /= LINEAR_TANH
    elif head == "relu":
        bias = bias + LINEAR_RELU
    else:
        bias = bias + LINEAR_RELU + _constant(width)
        layers |= _passing_norm("hidden.2", width)
    return layers | {"hidden.0.weight": matrix, "hidden.0.bias": bias}
