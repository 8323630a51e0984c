import random

import pytest
import torch
from support import language_model
from transformers import GPT2Config, GPT2LMHeadModel

from sentilab.config import ModelConfig
from sentilab.launch.compose import plan
from sentilab.model.head_loss import head_loss
from sentilab.model.layouts import Cached, KeyValueCache, padding_mask

SEEDS = range(18)
VOCABULARY, LONGEST = 50, 100


def random_decoder(seed, dropout=0.0):
    """Build a causal model with a random combination of the options that it may have."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    config = ModelConfig(
        causal=True,
        d_model=16,
        num_heads=rng.choice([1, 2, 4]),
        positions=["sinusoidal", "learned", "rotary"][seed % 3],
        window=[0, 4, 16][seed // 3 % 3],
        norm=rng.choice(["pre", "post"]),
        ffn=rng.choice(["relu", "gelu", "swiglu"]),
        embedding_std=0.3,
        ngram_buckets=rng.choice([0, 97]),
        dropout=dropout,
        attention_dropout=dropout,
    )
    model = language_model(config, VOCABULARY, LONGEST)
    if model.encoder.embedding.ngrams:
        model.encoder.embedding.ngrams.table.weight.data.normal_()
    return model, torch.randint(VOCABULARY, (3, LONGEST)), rng.randrange(1, 70)


@pytest.mark.parametrize("skip_padding", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_no_position_sees_a_later_token_or_where_the_text_ends(seed, skip_padding):
    model, ids, cut = random_decoder(seed)

    def states(ids, length):
        lengths = torch.tensor([80, length, 90])
        layout = model.encoder.fastest_layout(ids, lengths) if skip_padding else None
        return model.encoder(ids, lengths, layout)[1, : cut + 1]

    other = ids.clone()
    other[1, cut:] = (ids[1, cut:] + 1) % VOCABULARY
    before, after = states(ids, LONGEST), states(other, cut + 3)
    torch.testing.assert_close(before[:cut], after[:cut], atol=1e-5, rtol=0)
    assert not torch.allclose(before[cut], after[cut], atol=1e-3)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("dropout", [0.0, 0.2])
@pytest.mark.parametrize("seed", [1, 4])
def test_no_gradient_reaches_a_later_position_in_training(seed, dropout, bf16):
    model, ids, _ = random_decoder(seed, dropout)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        loss, _ = model.loss(ids, torch.full((3,), LONGEST), torch.tensor([[1, 42]]), ids[1, :1])
    loss.backward()
    assert model.encoder.embedding.positions.grad.any(dim=1).nonzero().max() == 42


@pytest.mark.parametrize("seed", SEEDS)
@torch.no_grad()
def test_the_cache_changes_no_logit(seed):
    model, ids, prompt = random_decoder(seed)
    past, steps = KeyValueCache(), []
    for end in range(prompt, prompt + 20):
        part, lengths = ids[:, :end], torch.full((3,), end)
        steps.append(model(part, lengths, Cached(padding_mask(part, lengths), past)))
    assert [step.shape[1] for step in steps] == [prompt] + [1] * 19
    torch.testing.assert_close(torch.cat(steps, dim=1), model(part, lengths), atol=2e-5, rtol=0)


@pytest.mark.parametrize("rows", [1, 100, 1100])
def test_the_sliced_loss_is_plain_cross_entropy(rows):
    torch.manual_seed(rows)
    x, head = torch.randn(rows, 8, requires_grad=True), torch.randn(30, 8, requires_grad=True)
    answers = torch.randint(30, (rows,))
    loss, hits = head_loss(x, head, answers)
    plain = torch.nn.functional.cross_entropy(x @ head.T, answers, reduction="sum")
    torch.testing.assert_close(loss, plain)
    assert hits == ((x @ head.T).argmax(dim=1) == answers).sum()
    ours, theirs = (torch.autograd.grad(value / rows, (x, head)) for value in (loss, plain))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("preset, count", [("small", 124_439_808), ("medium", 354_823_168)])
def test_the_gpt2_presets_have_gpt2s_parameter_counts(preset, count):
    [job] = plan(["recipe=gpt", f"model=gpt2_{preset}"]).jobs
    with torch.device("meta"):
        model = language_model(job.config.model, vocab_size=50_257, max_length=1024)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@torch.no_grad()
def test_the_logits_match_those_of_transformers_gpt2():
    torch.manual_seed(0)
    sizes = {"n_embd": 32, "n_head": 4, "n_layer": 3, "n_positions": LONGEST}
    settings = GPT2Config(vocab_size=VOCABULARY, activation_function="gelu", **sizes)
    theirs = GPT2LMHeadModel(settings).eval()
    for parameter in theirs.parameters():  # The biases and norms get random values too.
        parameter.add_(0.1 * torch.randn_like(parameter))
    names = {
        "wte.weight": "embedding.tokens.weight",
        "wpe.weight": "embedding.positions",
        "h.": "blocks.",
        "ln_1": "attention_norm",
        "attn.c_attn": "attention.qkv",
        "attn.c_proj": "attention.output",
        "ln_2": "feed_forward_norm",
        "mlp.c_fc": "feed_forward.up",
        "mlp.c_proj": "feed_forward.down",
        "ln_f": "norm",
    }
    weights = {}
    for name, weight in theirs.transformer.named_parameters():
        is_conv1d = ".c_" in name and weight.ndim == 2  # Conv1D stores its weight as [in, out].
        for old, new in names.items():
            name = name.replace(old, new)
        weights[f"encoder.{name}"] = weight.T if is_conv1d else weight
    [job] = plan(["recipe=gpt", "model.d_model=32", "model.num_layers=3"]).jobs
    ours = language_model(job.config.model, VOCABULARY, LONGEST).eval()
    ours.load_state_dict(weights)

    ids, lengths = torch.randint(VOCABULARY, (2, LONGEST)), torch.full((2,), LONGEST)
    expected = theirs(ids, labels=ids)
    torch.testing.assert_close(ours(ids, lengths), expected.logits, atol=1e-5, rtol=0)
    places = torch.ones(2, LONGEST - 1).nonzero()
    loss, _ = ours.loss(ids, lengths, places, ids[:, 1:].flatten())
    torch.testing.assert_close(loss / len(places), expected.loss)
