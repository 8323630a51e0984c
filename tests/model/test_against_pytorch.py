import math

import pytest
import torch
from torch import nn

from sentilab.config import ModelConfig
from sentilab.model.attention import MultiHeadAttention
from sentilab.model.block import TransformerBlock
from sentilab.model.dropout import dropout_mask
from sentilab.model.feed_forward import FeedForward
from sentilab.model.heads import SequenceClassifier
from sentilab.model.layouts import padding_mask
from sentilab.model.positions import rotate, sinusoidal_table
from sentilab.model.transformer import Transformer

STOCK_NAMES = {
    "attention.qkv.": "self_attn.in_proj_",
    "attention.output.": "self_attn.out_proj.",
    "feed_forward.up.": "linear1.",
    "feed_forward.down.": "linear2.",
    "attention_norm.": "norm1.",
    "feed_forward_norm.": "norm2.",
}


@pytest.mark.parametrize("norm", ["post", "pre"])
@pytest.mark.parametrize("ffn", ["relu", "gelu"])
def test_block_has_the_outputs_and_gradients_of_the_stock_layer(norm, ffn):
    torch.manual_seed(0)
    config = ModelConfig(
        d_model=32, num_heads=4, norm=norm, ffn=ffn, dropout=0, attention_dropout=0
    )
    ours = TransformerBlock(config, MultiHeadAttention(config, 0), FeedForward(config)).double()
    stock = nn.TransformerEncoderLayer(
        32, 4, 128, 0.0, ffn, batch_first=True, norm_first=norm == "pre"
    ).double()
    pairs = [
        (ours.get_parameter(own + kind), stock.get_parameter(theirs + kind))
        for own, theirs in STOCK_NAMES.items()
        for kind in ("weight", "bias")
    ]
    assert len(pairs) == len(list(ours.parameters()))
    for own, theirs in pairs:
        theirs.data.copy_(own.data.normal_(std=0.3))
    mask = padding_mask(torch.zeros(3, 9), torch.tensor([9, 4, 1]))
    x, weights = torch.randn(2, 3, 9, 32, dtype=torch.double)
    x.requires_grad_()

    outputs = ours(x, mask)[mask], stock(x, src_key_padding_mask=~mask)[mask]
    gradients = [
        torch.autograd.grad((output * weights[mask]).sum(), [x, *parameters])
        for output, parameters in zip(outputs, zip(*pairs, strict=True), strict=True)
    ]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*gradients)


def test_the_default_model_has_the_tutorials_size():
    model = SequenceClassifier(Transformer(ModelConfig(), vocab_size=30_522, max_length=256), 2)
    assert sum(parameter.numel() for parameter in model.parameters()) == 4_303_618


def test_sinusoids_follow_the_papers_equation():
    table = sinusoidal_table(50, 16)
    assert table[37, 6] == pytest.approx(math.sin(37 / 10_000 ** (6 / 16)), abs=1e-5)
    assert table[37, 7] == pytest.approx(math.cos(37 / 10_000 ** (6 / 16)), abs=1e-5)


def test_rotary_scores_depend_on_distance_alone():
    torch.manual_seed(0)
    q, k = torch.randn(2, 1, 8)

    def score(i, j):
        return float((rotate(q, torch.tensor(i)) * rotate(k, torch.tensor(j))).sum())

    assert score(3, 1) == pytest.approx(score(42, 40), abs=1e-4)
    assert score(3, 1) != pytest.approx(score(3, 2), abs=1e-2)


def test_swiglu_has_three_matrices_and_no_biases():
    layer = FeedForward(ModelConfig(d_model=8, ffn="swiglu"))
    up, gate, down = layer.parameters()
    x = torch.randn(5, 8)
    torch.testing.assert_close(layer(x), (nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T)


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_masks_drop_the_right_share_in_every_lane(p):
    torch.manual_seed(0)
    lanes = dropout_mask(800_000, p, torch.float32).view(-1, 4)
    torch.testing.assert_close((lanes == 0).float().mean(0), torch.full((4,), p), atol=4e-3, rtol=0)
    assert lanes.mean() == pytest.approx(1, abs=5e-3)
