"""These tests check that a long text costs little to tokenize, and keeps its tokens."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

from sentilab import Predictor
from sentilab.data.demo import load_demo
from sentilab.data.tokens import TextTokenizer
from sentilab.inference import excerpt
from sentilab.inference.excerpt import make_excerpt
from sentilab.inference.explain import unread_span

SAMPLES = Path(__file__).parents[1] / "samples"
PIECES = ["Фильм ", "скучный, ", "今天面条好吃。", "영화 ", "café ", "🎬", "<br /><br />", "\n\n"]
PIECES += ["\ufdfa ", " " * 40, "x" * 150 + " ", "the ", "plot ", "wasn't ", "wonderful. "]


def long_texts():
    rng = random.Random(0)
    yield " ".join(load_demo(1).train.texts[:200])
    yield "".join(rng.choices("今天我们在这里点了米饭面条饺子，。", k=4000))  # noqa: RUF001
    for _ in range(3):
        yield "".join(rng.choices(PIECES, k=1000))


@pytest.mark.parametrize("truncation", ["head", "ends"])
@pytest.mark.parametrize("sample", ["v1/reference", "v2/tuned", "v5/mixed"])
def test_an_excerpt_gives_the_tokens_of_the_whole_text(sample, truncation):
    stored = Predictor.load(SAMPLES / sample).spec.tokenizer
    tokenizer = replace(stored, max_length=100, truncation=truncation)
    for text in long_texts():
        shorter = make_excerpt(text, tokenizer).text
        found, expected = tokenizer.encode([shorter, text])
        assert len(shorter) < len(text) and found.tolist() == expected.tolist()


def test_an_explanation_points_into_the_whole_text(tiny_run, monkeypatch):
    predictor, text = Predictor.load(tiny_run), next(long_texts())
    tokenizer = predictor.spec.tokenizer
    tokenizer.max_length = 32
    assert make_excerpt(text, tokenizer).gap
    found = predictor.explain(text), unread_span(text, tokenizer)
    monkeypatch.setattr(excerpt, "SHORT_SIZE", len(text))
    assert found == (predictor.explain(text), unread_span(text, tokenizer))


@pytest.mark.parametrize("unit", ["\ufdfa", "Фильм скучный. ", "a", " ", "\u0301"])
def test_the_work_for_a_text_does_not_grow_with_its_length(tiny_run, monkeypatch, unit):
    predictor, tokenize, tokenized = Predictor.load(tiny_run), TextTokenizer.tokenize, []
    predictor.spec.tokenizer.max_length = 32

    def record(self, texts):
        tokenized[-1] += sum(map(len, texts))
        return tokenize(self, texts)

    monkeypatch.setattr(TextTokenizer, "tokenize", record)
    for repeats in (30_000, 90_000):
        tokenized.append(0)
        predictor.predict(unit * repeats)
    assert tokenized[0] == tokenized[1] < 60_000


def test_a_character_that_unicode_expands_counts_for_its_expansion(tiny_run):
    tokenizer = replace(Predictor.load(tiny_run).spec.tokenizer, max_length=1024)
    assert make_excerpt("é" * 3000, tokenizer).gap is None
    assert len(make_excerpt("\ufdfa" * 3000, tokenizer).text) < 1500


def test_words_beyond_a_sea_of_spaces_are_reported_as_unread(tiny_run):
    tokenizer = replace(Predictor.load(tiny_run).spec.tokenizer, max_length=32)
    text = f"good{' ' * 20_000}lost{' ' * 20_000}end"
    start, end = unread_span(text, tokenizer)
    assert text[start:end].strip() == "lost"
