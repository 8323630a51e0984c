"""These tests call experts, state-space layers and the encoder-decoder as PyTorch modules."""

import itertools

import numpy as np
import pytest
import torch
from support import classifier, language_model, padded

from sentilab.config import ModelConfig
from sentilab.custom.checks import check_custom_blocks
from sentilab.model.attention import MultiHeadAttention
from sentilab.model.encoder_decoder import EncoderDecoder
from sentilab.model.experts import MixtureOfExperts, Routing, load_balancing_loss
from sentilab.model.layouts import Cached, KeyValueCache, padding_mask
from sentilab.model.state_space import StateSpace, chunked_scan, recurrent_scan
from sentilab.model.transformer import Transformer
from sentilab.tasks.spans import SpanCorruption

SMALL = {"d_model": 16, "num_heads": 2, "d_ff": 8, "dropout": 0.0, "attention_dropout": 0.0}


@pytest.mark.parametrize("length", [1, 5, 32, 33, 150])
def test_the_chunked_scan_is_the_recurrence_in_values_and_gradients(length):
    torch.manual_seed(length)
    shapes = (2, 3, length, 4), (2, 3, length), (2, 1, length, 5), (2, 1, length, 5), (2, 3, 5, 4)
    given = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    x, rates, b, c, h = given

    def outcome(scan):
        y, last = scan(x, -rates.square() * torch.tensor([[0.01], [0.3], [3]]), b, c, h)
        return y, last, torch.autograd.grad(y.square().sum() + last.square().sum(), given)

    torch.testing.assert_close(outcome(chunked_scan), outcome(recurrent_scan))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "block",
    [
        "mixer=attention.MultiHeadAttention",
        "mixer=state_space.StateSpace",
        "ffn=feed_forward.FeedForward",
        "ffn=experts.MixtureOfExperts",
        "pooling=pooling.AttentionPooling",
        "pooling=pooling.MeanMaxPooling",
    ],
)
def test_built_in_blocks_keep_the_contract_and_fit_where_a_users_would(block, causal):
    key, name = block.split("=")
    config = ModelConfig(**SMALL, causal=causal, **{key: f"sentilab.model.{name}"})
    check_custom_blocks(config, 50)
    ids, lengths = torch.randint(9, (2, 80)), torch.tensor([80, 7])
    assert classifier(config, 9, 80, 3)(ids, lengths).shape == (2, 3)


def test_an_encoders_scan_reaches_both_ways_beyond_the_convolution():
    torch.manual_seed(0)
    x = torch.randn(1, 40, 16, requires_grad=True)
    StateSpace(ModelConfig(**SMALL))(x, torch.ones(1, 40, dtype=torch.bool))[0, 20].sum().backward()
    assert x.grad[0, [2, 38]].abs().sum(dim=1).min() > 1e-4


def test_a_hybrid_alternates_state_space_and_attention_layers():
    blocks = Transformer(ModelConfig(**SMALL, mixer="hybrid", num_layers=4), 9, 9).blocks
    assert [type(block.attention) for block in blocks] == [StateSpace, MultiHeadAttention] * 2


@pytest.mark.parametrize("window", [0, 8])
@pytest.mark.parametrize("own", [{"ffn": "moe"}, {"mixer": "ssm"}, {"mixer": "hybrid"}])
def test_a_text_scores_the_same_alone_in_a_batch_and_unpacked(own, window):
    torch.manual_seed(0)
    model = classifier(ModelConfig(**SMALL, **own, window=window), 50, 100, 3).eval()
    ids, lengths = torch.randint(50, (4, 100)), torch.tensor([100, 1, 37, 64])
    together = model(ids, lengths)
    alone = [model(ids[i, None, :n], lengths[i, None]) for i, n in enumerate(lengths)]
    torch.testing.assert_close(torch.cat(alone), together, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        model(ids, lengths, padded(ids, lengths)), together, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("mixer", ["ssm", "hybrid"])
def test_generation_carries_a_state_that_does_not_grow(mixer):
    torch.manual_seed(0)
    model = language_model(ModelConfig(**SMALL, causal=True, mixer=mixer, ffn="moe"), 50, 60).eval()
    ids, past, steps, sizes = torch.randint(50, (1, 60)), KeyValueCache(), [], set()
    for length in range(35, 61):
        part, lengths = ids[:, :length], torch.tensor([length])
        steps.append(model(part, lengths, Cached(padding_mask(part, lengths), past)))
        sizes.add(sum(one.numel() for kept in past.layers.values() for one in kept))
    torch.testing.assert_close(torch.cat(steps, dim=1), model(ids, lengths), atol=1e-3, rtol=0)
    assert (len(sizes) == 1) == (mixer == "ssm")


@pytest.mark.parametrize("k", [1, 2, 4])
def test_each_token_gets_its_k_experts_even_when_all_want_the_same(k):
    torch.manual_seed(k)
    layer = MixtureOfExperts(ModelConfig(**SMALL, experts=4, experts_per_token=k))
    x, mask = 0.2 * torch.randn(2, 9, 16) + 3, torch.arange(9) < torch.tensor([[9], [4]])
    y = layer(x, mask)
    assert layer.routing.visits.sum() == 13 * k and layer.routing.visits.max() == 13
    for token, found in zip(x[mask], y[mask], strict=True):
        top = layer.router(token).softmax(dim=0).topk(k)
        weights = top.values / (top.values.sum() if k > 1 else 1)
        answers = torch.stack([layer.experts[e](token) for e in top.indices])
        torch.testing.assert_close(found, weights @ answers)


def test_the_balancing_loss_runs_from_one_to_the_number_of_experts():
    even, one = torch.full((4,), 2.0), torch.tensor([8.0, 0, 0, 0])
    assert load_balancing_loss(Routing(2 * even, even), 2 * even, k=2) == 1
    assert load_balancing_loss(Routing(one, one), one, k=1) == 4


@pytest.mark.parametrize("share", [0.01, 0.15, 0.5, 0.99])
def test_source_and_target_make_up_the_text(share):
    rng, corruption = np.random.default_rng(0), SpanCorruption([*range(-32, 0)], -99, share)
    for length in [*range(2, 70), 1000]:
        source, target = corruption.corrupt(text := [*range(length)], rng)
        assert len(target) == corruption.target_length(length) and target[-1] == -99
        starts = [place for place, token in enumerate(target) if token < 0]
        spans = {target[a]: target[a + 1 : b] for a, b in itertools.pairwise(starts)}
        assert all(spans.values()) and [*spans] == [*range(-32, -32 + len(spans))]
        assert [token for one in source for token in spans.get(one, [one])] == text


def test_the_decoder_sees_neither_padding_nor_what_it_has_yet_to_write():
    torch.manual_seed(0)
    config = ModelConfig(**SMALL, window=8)
    plain = EncoderDecoder(Transformer(config, 50, 40))
    ids, lengths, written = (
        torch.randint(50, (2, 40)),
        torch.tensor([40, 5]),
        torch.randint(50, (2, 9)),
    )
    logits = plain(ids, lengths, written)
    alone = plain(ids[1:, :5], lengths[1:], written[1:, :4])
    torch.testing.assert_close(alone, logits[1:, :4], atol=1e-3, rtol=0)


def test_cross_attention_learns_to_reverse_a_text():
    """Use random tokens, of which the decoder could guess only one in ten without the encoder."""
    torch.manual_seed(0)
    wider = SMALL | {"d_model": 32, "d_ff": 32, "num_heads": 4, "embedding_std": 0.1}
    config = ModelConfig(**wider, num_layers=1, positions="learned", norm="pre")
    model = EncoderDecoder(Transformer(config, 11, 5))
    optimizer, lengths = torch.optim.Adam(model.parameters(), 5e-3), torch.full((64,), 5)

    def texts():
        return torch.rand(64, 10).argsort(dim=1)[:, :5] + 1

    for _ in range(300):
        ids = texts()
        logits = model(ids, lengths, torch.nn.functional.pad(ids.flip(1), (1, -1)))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits.transpose(1, 2), ids.flip(1)).backward()
        optimizer.step()
    ids, written = texts(), torch.zeros(64, 1, dtype=torch.int64)
    for _ in range(5):
        written = torch.cat([written, model(ids, lengths, written)[:, -1:].argmax(dim=2)], dim=1)
    assert (written[:, 1:] == ids.flip(1)).all(dim=1).float().mean() > 0.9
