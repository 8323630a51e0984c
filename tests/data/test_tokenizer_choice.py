import random
from pathlib import Path

import numpy as np
import pytest
from support import in_new_process, result_of

from sentilab.config import Config, TokenizerConfig
from sentilab.data import tokenizer_choice
from sentilab.data.corpus import Rows
from sentilab.data.demo import load_demo
from sentilab.data.vocabulary import build_tokenizer
from sentilab.launch.compose import plan


def write(texts):
    lines = (f'"{text}",c{n % 2}' for n, text in enumerate(texts))
    Path("a.csv").write_text("\n".join(["text,label", *lines]), encoding="utf-8")


def without_spaces(noise, signs):
    """Return texts of random characters around a sign that gives the class away."""
    rng = random.Random(0)
    return [
        "".join([*rng.choices(noise, k=4), signs[n % 2], *rng.choices(noise, k=5)])
        for n in range(400)
    ]


CHINESE = without_spaces([chr(0x4E00 + n) for n in range(1000)], ["太差", "很好"])
EMOJI = without_spaces([chr(0x1F400 + n) for n in range(20)], "👎🎉")
ENGLISH = load_demo(0).test.texts[:400]


@pytest.fixture
def english_tokenizer(monkeypatch):
    """Replace bert-base-uncased with a tokenizer that is learned from the demo's reviews."""
    backend = build_tokenizer(Config(tokenizer=TokenizerConfig("trained")), ENGLISH).backend
    monkeypatch.setattr(tokenizer_choice, "load_pretrained", lambda _: backend)


@pytest.mark.parametrize("typed", [[], ["tokenizer=trained"]])
@pytest.mark.parametrize("texts", [CHINESE, EMOJI], ids=["chinese", "emoji"])
def test_texts_without_spaces_are_learned(cli, english_tokenizer, texts, typed):
    write(texts)
    outcome = cli("train", "data.path=a.csv", "recipe=linear", *typed, "hydra.run.dir=run").ok()
    assert ("Learning a tokenizer" in outcome.err) == (not typed)
    assert result_of("run")["test_accuracy"] > 0.97


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda n, text: text, None),
        (lambda n, text: text.upper() if n % 3 else text, None),
        (lambda n, text: text.upper() if n % 2 else text, "case"),
        (lambda n, text: text.replace("e", "é"), "accents"),
        (lambda n, text: text.replace("e", "e\u0301"), "accents"),
        (lambda n, text: text.replace("e", "\uff45\xad"), None),
        (lambda n, text: f"{text} 🎬", "unknown"),
        (lambda n, text: text[::-1], "pieces"),
    ],
)
def test_the_reason_for_learning_a_vocabulary_is_logged(
    english_tokenizer, monkeypatch, change, reason
):
    said = []
    monkeypatch.setattr(tokenizer_choice.log, "info", lambda _, name, why: said.append(why))
    # After shuffling, the words say nothing about the class.
    order = np.random.default_rng(0).permutation(400)
    rows = Rows([change(n, ENGLISH[row]) for n, row in enumerate(order)], np.arange(400) % 2)
    chosen = tokenizer_choice.choose_tokenizer(TokenizerConfig(auto=True), rows)
    assert (chosen.name == "trained", chosen.lowercase) == (reason is not None, reason != "case")
    assert [reason in why for why in said] == [True] * bool(reason)


def test_without_the_hub_a_file_still_trains_and_resumes_with_its_choice(hub, cli, monkeypatch):
    write(ENGLISH)
    hub.refusal = 403  # A proxy keeps the hub out of reach.
    words = "data.path=a.csv", "recipe=linear", "hydra.run.dir=run"
    assert "the hub did not send it" in in_new_process("train", *words, env=hub.env).ok().err
    assert sum("bert" in path for path in hub.requests) == 1  # Retries would keep the user waiting.
    assert result_of("run")["resolved"]["tokenizer.name"] == "trained"
    record = Path("run/result.json")
    record.write_text(record.read_text().replace('"finished"', '"interrupted"'))
    monkeypatch.setattr(tokenizer_choice, "load_pretrained", None)
    cli("train", "resume=run").ok()


def test_only_the_tokenizers_own_files_are_fetched(hub, tiny_run):
    hub.folder = tiny_run / "model"
    write(ENGLISH)
    in_new_process("sentilab", "inspect", "a.csv", "tokenizer.name=a/b", env=hub.env).ok()
    # Some mirrors serve a repository's files, but no list of them.
    assert {Path(path).name for path in hub.requests if "a/b" in path} == {
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    }


def test_no_vocabulary_is_learned_for_imdb_or_a_named_tokenizer(small_imdb):
    write(CHINESE)
    named = ["tokenizer=bert"], ["tokenizer.name=google-bert/bert-base-uncased"]
    cases = [[], [f"data.path='{small_imdb}'"], *(["data.path=a.csv", *n] for n in (*named, []))]
    assert [plan(words).jobs[0].config.tokenizer.auto for words in cases] == [False] * 4 + [True]
