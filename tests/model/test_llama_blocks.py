"""These tests cover RMSNorm, grouped-query attention, QK-norm and layers without biases."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from published_models import publish
from support import TINY, TINY_LM, classifier, language_model, result_of
from transformers import AutoModelForCausalLM, AutoTokenizer

from sentilab import Predictor, Sampling, TextGenerator
from sentilab.config import ModelConfig
from sentilab.model import MultiHeadAttention
from sentilab.model.layouts import Cached, KeyValueCache, padding_mask
from sentilab.model.norms import RMSNorm
from sentilab.runs.loading import load_any_model

BLOCKS = ["model.norm_type=rms", "model.kv_heads=1", "model.qk_norm=true", "model.bias=false"]


def random_config(seed, **fixed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    return ModelConfig(
        d_model=16,
        num_heads=4,
        kv_heads=rng.choice([1, 2]),
        qk_norm=seed % 2 == 0,
        norm_type=rng.choice(["layer", "rms"]),
        bias=rng.random() < 0.5,
        norm=rng.choice(["pre", "post"]),
        positions=rng.choice(["rotary", "learned"]),
        window=[0, 4, 16][seed % 3],
        attention=rng.choice(["written", "fused"]),
        **fixed,
    )


def test_rms_norm_matches_pytorchs():
    x, ours = torch.randn(3, 5, 8), RMSNorm(8, 1e-5)
    ours.weight.data.normal_()
    torch.testing.assert_close(ours(x), torch.nn.functional.rms_norm(x, [8], ours.weight, 1e-5))


def test_without_biases_only_the_output_head_has_one():
    model = classifier(ModelConfig(d_model=8, bias=False, norm="pre", embedding_norm=True), 9, 9, 2)
    assert [name for name, _ in model.named_parameters() if "bias" in name] == ["head.bias"]


@torch.no_grad()
def test_qk_norm_makes_the_scale_of_queries_and_keys_irrelevant():
    layer = MultiHeadAttention(ModelConfig(d_model=16, num_heads=2, qk_norm=True, bias=False))
    x, mask = torch.randn(2, 7, 16), torch.ones(2, 7)
    before = layer.eval()(x, mask)
    layer.qkv.weight[:32] *= 50
    torch.testing.assert_close(layer(x, mask), before, atol=1e-3, rtol=0)


@pytest.mark.parametrize("seed", range(9))
def test_llama_blocks_give_the_same_logits_in_every_layout(seed):
    model = classifier(random_config(seed), 50, 100, 3).eval()
    ids, lengths = torch.randint(50, (3, 90)), torch.tensor([90, 7, 33])
    torch.testing.assert_close(model.fast_logits(ids, lengths), model(ids, lengths))


@pytest.mark.parametrize("seed", range(9))
@torch.no_grad()
def test_the_cache_changes_no_logit_and_holds_only_the_key_heads(seed):
    config = random_config(seed, causal=True)
    model, past = language_model(config, 50, 30).eval(), KeyValueCache()
    ids, steps = torch.randint(50, (2, 30)), []
    for end in range(9, 31):
        part, lengths = ids[:, :end], torch.full((2,), end)
        steps.append(model(part, lengths, Cached(padding_mask(part, lengths), past)))
    torch.testing.assert_close(torch.cat(steps, dim=1), model(ids), atol=5e-5, rtol=0)
    assert {keys.shape[1] for keys, _ in past.layers.values()} == {config.kv_heads}


def test_key_heads_must_divide_the_query_heads(cli):
    cli("train", *TINY, "model.kv_heads=3").refused("model.kv_heads=3 does not divide")


def test_the_llama_preset_trains_and_generates(cli):
    cli("train", *TINY_LM, "recipe=gpt", "model=llama", "hydra.run.dir=run").ok()
    first, last = result_of("run")["history"]["train"]
    assert last["train_loss"] < first["train_loss"]
    assert TextGenerator.load("run").generate("The plot").startswith("The plot")


@pytest.mark.slow
@pytest.mark.parametrize("words", ["recipe=transformer", "recipe=reference model.attention=fused"])
def test_a_classifier_with_llama_blocks_exports(cli, words):
    cli("train", *TINY, *words.split(), *BLOCKS, "model.positions=rotary", "hydra.run.dir=run").ok()
    cli("sentilab", "export", "run").ok()
    texts = ["Not good.", "The plot was dull, but the acting was wonderful. " * 5]
    exported, saved = (Predictor.load(path).predict(texts) for path in ("run/export", "run"))
    for one, other in zip(exported, saved, strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-4)


@pytest.mark.parametrize(
    "setting", [{"tie_word_embeddings": False}, {"attention_bias": True}, {"head_dim": 8}]
)
def test_a_llama_that_our_blocks_cannot_build_is_refused_by_name(cli, setting):
    publish("model", "llama", "ForCausalLM", **setting)
    cli("sentilab", "generate", "model", "The").refused(*setting)


@pytest.mark.slow
@torch.no_grad()
def test_smollm2_gives_the_logits_and_the_greedy_tokens_of_transformers():
    name, prompt = "HuggingFaceTB/SmolLM2-135M", "The best thing about this film is"
    try:
        theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"the hub did not send {name}")
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    expected = theirs.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=50)
    assert expected.shape[1] == ids.shape[1] + 50

    spec, ours = load_any_model(Path(name))
    torch.testing.assert_close(ours(expected), theirs(expected).logits, atol=1e-3, rtol=0)
    greedy = replace(Sampling(), max_tokens=50, temperature=0)
    assert TextGenerator(spec, ours).generate(prompt, greedy) == tokenizer.decode(expected[0])
