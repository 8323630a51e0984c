"""These tests compare the packed layouts with the padded one, on random models and batches."""

import random
from dataclasses import replace

import pytest
import torch
from support import classifier, padded

from sentilab.config import ModelConfig
from sentilab.model import packing
from sentilab.model.attention import MultiHeadAttention, attend, attention_weights
from sentilab.model.fused_attention import fused_attend
from sentilab.model.layouts import RightPadded
from sentilab.model.packing import PackedSentences, PackedTexts

SEEDS = range(24)


def random_case(seed, **fixed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    config = ModelConfig(
        d_model=16,
        num_heads=rng.choice([1, 2, 4]),
        num_layers=rng.choice([2, 3]),
        positions=["sinusoidal", "learned", "rotary", "relative"][seed % 4],
        window=[0, 4, 16][seed % 3],
        norm=rng.choice(["pre", "post"]),
        ffn=rng.choice(["relu", "gelu", "swiglu"]),
        pooling=rng.choice(["mean", "attention", "mean_max"]),
        scale_embeddings=rng.random() < 0.3,
        ngram_buckets=rng.choice([0, 97]),
        causal=seed % 5 > 2,
        attention="fused" if seed % 7 > 3 else "written",
        dropout=0,
        attention_dropout=0,
    )
    model = classifier(replace(config, **fixed), vocab_size=50, max_length=100, classes=3)
    if model.encoder.embedding.ngrams:
        model.encoder.embedding.ngrams.table.weight.data.normal_()
    lengths = torch.tensor([rng.randint(65, 100), 1, 16, 32, *rng.choices(range(2, 100), k=3)])
    return model, torch.randint(50, (len(lengths), int(lengths.max()))), lengths


def outputs_and_gradients(model, ids, lengths, layout=None):
    logits = model(ids, lengths, layout)
    return logits, torch.autograd.grad(logits.sin().sum(), list(model.parameters()))


@pytest.mark.parametrize("seed", SEEDS)
def test_skipping_padding_changes_no_output_or_gradient(seed):
    model, ids, lengths = random_case(seed)
    for longest in (100, 40):  # Short texts take another code path.
        batch = ids[:, :longest], lengths.clamp(max=longest)
        fast, expected = (
            outputs_and_gradients(model, *batch, one)
            for one in (model.encoder.fastest_layout(*batch), padded(*batch))
        )
        torch.testing.assert_close(fast, expected, atol=5e-5, rtol=1e-3)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("longest, kind", [(40, PackedSentences), (100, PackedTexts)])
def test_a_wide_model_skips_the_padding_of_short_texts_too(monkeypatch, seed, longest, kind):
    monkeypatch.setattr(packing, "WIDE", 16)
    monkeypatch.setattr(packing, "SHORT_TEXT", 20)
    model, ids, lengths = random_case(seed, window=0, causal=False)
    batch = ids[:, :longest], lengths.clamp(max=longest)
    with torch.autocast("cpu"):
        layout, rough = model.encoder.fastest_layout(*batch), model.fast_logits(*batch)
    assert type(layout) is kind and len(layout.texts) % packing.SLACK_MULTIPLE == 0
    fast = outputs_and_gradients(model, *batch, model.encoder.fastest_layout(*batch))
    expected = outputs_and_gradients(model, *batch, padded(*batch))
    torch.testing.assert_close(fast, expected, atol=5e-5, rtol=1e-3)
    torch.testing.assert_close(rough.float(), fast[0], atol=0.1, rtol=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_a_gpus_layout_changes_no_output_or_gradient(seed):
    model, ids, lengths = random_case(seed, **({"window": 0} if seed > 2 else {}))
    for batch in ((ids, lengths), (ids[:1, : lengths[0]], lengths[:1])):
        fast, expected = (
            outputs_and_gradients(model, *batch, layout(*batch)) for layout in (RightPadded, padded)
        )
        torch.testing.assert_close(fast, expected, atol=5e-5, rtol=1e-3)


@pytest.mark.parametrize(
    "causal, lengths, shape", [(True, [9, 4], None), (False, [9, 9], None), (False, [9, 4], [2, 9])]
)
def test_attention_gets_the_smallest_sufficient_mask_on_other_devices(causal, lengths, shape):
    model, *_ = random_case(0, causal=causal)
    masks = []

    def recording(q, k, v, mask, *rest, **options):
        masks.append(None if mask is None else [*mask.squeeze().shape])
        return attend(q, k, v, mask, *rest, **options)

    model.encoder.blocks[0].attention.kernel = recording
    ids = torch.zeros(2, 9, dtype=torch.int64, device="meta")
    model.to("meta").fast_logits(ids, torch.tensor(lengths))
    assert masks == [shape]


def test_the_fused_kernel_gives_what_the_formula_does():
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 4, 9, 8)
    mask = torch.randn(4, 9, 9)
    written_out = attention_weights(q, k, mask) @ v
    torch.testing.assert_close(fused_attend(q, k, v, mask), written_out)
    causal = (kernel(q, k, v, None, causal=True) for kernel in (attend, fused_attend))
    torch.testing.assert_close(*causal)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("depth", [0, 1])
def test_a_query_sees_its_window_of_its_text_and_no_other_key(causal, depth):
    config = ModelConfig(d_model=8, num_heads=2, window=4, causal=causal, attention_dropout=0)
    layer, x = MultiHeadAttention(config, depth), torch.randn(1, 12, 8)
    mask = torch.arange(12)[None] < 10
    jacobian = torch.autograd.functional.jacobian(lambda x: layer(x, mask)[0].sum(dim=1), x)
    seen = jacobian[:10, 0].any(dim=-1)
    for query in range(10):
        window = [key for key in range(10) if (key + 2 * depth) // 4 == (query + 2 * depth) // 4]
        expected = [key for key in window if key <= query or not causal]
        assert seen[query].nonzero().flatten().tolist() == expected


class Padless(torch.nn.Module):
    """This stand-in for a mixer, feed-forward or pooling records the shapes of its inputs."""

    def __init__(self, pools):
        super().__init__()
        self.pools = pools

    def forward(self, x, mask=None):
        self.shapes = x.shape, None if mask is None else (mask.shape, mask.dtype)
        return x[:, 0] if self.pools else x


@pytest.mark.parametrize(
    "part", ["encoder.blocks.1.attention", "encoder.blocks.0.feed_forward", "pooling"]
)
def test_a_replaced_part_gets_a_padded_batch(part):
    model, ids, lengths = random_case(1)
    model.set_submodule(part, own := Padless(part == "pooling"))
    assert model.fast_logits(ids, lengths).shape == (len(ids), 3)
    assert own.shapes == ((*ids.shape, 16), (ids.shape, torch.bool))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_text_scores_the_same_alone_and_in_any_batch(seed):
    model, ids, lengths = random_case(seed)
    order = torch.randperm(len(ids))
    alone = torch.cat([model(ids[i, None, : lengths[i]], lengths[i, None]) for i in order])
    together = model.fast_logits(ids[order], lengths[order])
    torch.testing.assert_close(alone.softmax(1), together.softmax(1), atol=1e-5, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_gradient_checkpointing_keeps_the_gradients_even_with_dropout(seed):
    def packed_step(recompute):
        settings = {"dropout": 0.1, "attention_dropout": 0.1, "gradient_checkpointing": recompute}
        model, *batch = random_case(seed, **settings)
        return outputs_and_gradients(model, *batch, model.encoder.fastest_layout(*batch))

    torch.testing.assert_close(packed_step(False), packed_step(True))


def test_shifted_windows_reach_across_one_border_in_two_layers_and_no_more():
    model, ids, lengths = random_case(0, window=8, num_layers=2, ngram_buckets=0)
    changed = ids.clone()
    changed[0, 0] = (ids[0, 0] + 1) % 50
    before, after = (model.encoder(batch[:1], lengths[:1])[0] for batch in (ids, changed))
    assert (before != after).any(dim=1).nonzero().flatten().tolist() == list(range(12))


def test_pooled_attention_dropout_has_the_mean_and_variance_of_ordinary_dropout():
    torch.manual_seed(0)
    layout = PackedTexts(torch.zeros(8, 100), torch.full((8,), 100))
    qkv = torch.zeros(800, 3, 4, 1)
    qkv[:, 2] = 1  # Each output is then the mean of 100 entries of the dropout mask.
    mixed = layout.attend(*qkv.unbind(1), MultiHeadAttention(ModelConfig(attention_dropout=0.1)))
    assert mixed.mean() == pytest.approx(1, abs=0.005)
    assert mixed.var() == pytest.approx(0.1 / 0.9 / 100, rel=0.2)
    assert not torch.equal(mixed[:100], mixed[100:200])
