from collections import Counter
from itertools import islice

import pytest
import torch

from sentilab import Sampling, TextGenerator
from sentilab.inference.generate import sample


@pytest.fixture
def generate(cli, gpt_run):
    return lambda *words: cli("sentilab", "generate", gpt_run, *words).ok().out


def test_the_seed_decides_sampled_text_but_not_greedy_text(generate):
    assert generate("The plot", "--seed", 1) == generate("The plot", "--seed", 1)
    assert len({generate("The plot", "--seed", seed) for seed in range(4)}) > 1
    assert generate("It", "--temperature", 0, "--seed", 1) == generate("It", "--top-k", 1)


@pytest.mark.parametrize(
    "prompt", ["The plot", "", "영화\t👩\u200d💻", "${seed} [SEP]", "-_-", "long " * 99 + "."]
)
def test_the_text_starts_with_the_prompt_as_typed(generate, prompt):
    assert generate("--max-tokens=0", "--", prompt) == f"{prompt}\n"
    assert generate("--", prompt).startswith(prompt)


@pytest.mark.parametrize("seed", range(3))
def test_the_cache_changes_no_token_even_past_the_context(gpt_run, seed):
    writer = TextGenerator.load(gpt_run)
    cached, plain = (
        list(islice(writer.tokens_after([2, 270], Sampling(top_k=0, seed=seed), cache), 70))
        for cache in (True, False)
    )
    assert cached == plain
    assert len(set(cached)) > 10
    # These ids are the special tokens other than the end marker.
    assert not set(cached) & {0, 1, 2, 4}


def test_the_text_is_the_tokens_up_to_the_end_marker(gpt_run):
    writer = TextGenerator.load(gpt_run / "checkpoints" / "train.pt")
    tokenizer = writer.spec.tokenizer.backend
    prompt = tokenizer.encode("The plot").ids[:-1]
    tokens = list(islice(writer.tokens_after(prompt, Sampling(), cache=True), 100))
    expected = tokenizer.decode(prompt + tokens[: tokens.index(writer.end)])
    assert writer.generate("The plot ") == expected.lstrip()


def test_sampling_follows_the_temperature_among_the_top_k():
    logits, randomness = torch.tensor([1.0, 4.0, 2.0, 0.5]).log(), torch.Generator().manual_seed(0)
    sampling = Sampling(temperature=0.5, top_k=3)
    drawn = Counter(sample(logits, sampling, randomness) for _ in range(4200))
    assert drawn == pytest.approx({0: 200, 1: 3200, 2: 800}, abs=80)


def test_escape_codes_do_not_reach_the_terminal(generate):
    assert "\x1b" not in generate("\x1b[2J")


def test_bad_settings_and_other_models_are_refused(cli, gpt_run, mlm_run, tiny_run):
    for flag in ("--temperature=-1", "--temperature=nan", "--top-k=-1", "--max-tokens=1000000"):
        cli("sentilab", "generate", gpt_run, flag).refused(flag[2:].partition("=")[0])
    for run in (mlm_run, tiny_run):
        cli("sentilab", "generate", run).refused("a causal language model is needed")
