"""tokie must give the ids of the tokenizers library."""

import random
from pathlib import Path

import pytest

from sentilab.config import Config, DataConfig
from sentilab.data.imdb import load_imdb
from sentilab.data.quick_tokenizer import QuickTokenizer
from sentilab.data.vocabulary import build_tokenizer

pytest.importorskip("tokie")
ODD = [
    "", " ", "\0", "\x7f", "\x85", "\xad", "\u200b", "\u2028", "\ufeff", "\ufffd", "\U000e0001",
    "İ", "ß", "ǅ", "ﬁ", "e\u0301", "É", "Ａ", "한국어", "好", "😀", "👩\u200d🔬", "مرحبا", "’", "…",  # noqa: RUF001
    "<br />", "<br>", "<BR>", "[MASK]", "[mask]", "##", "a" * 101, "don't", "\r\n",
]  # fmt: skip
LATIN = [chr(code) for code in (*range(0x180), *range(0x2000, 0x2030))]


@pytest.fixture(params=[True, False], ids=["cleaned", "as it is"])
def backend(real_imdb, request):
    data = DataConfig(strip_breaks=request.param, normalise=request.param)
    return build_tokenizer(Config(data=data), ODD + LATIN).backend


def assert_same_ids(backend, texts):
    found = QuickTokenizer.try_build(backend).encode(texts)
    for text, ids, expected in zip(texts, found, backend.encode_batch_fast(texts), strict=True):
        assert ids.tolist() == expected.ids, ascii(text)


def test_tokie_gives_the_same_ids_for_mixtures_of_unusual_characters(backend):
    rng = random.Random(0)
    mixtures = ["".join(rng.choices(ODD + LATIN + ["the "] * 99, k=6)) for _ in range(5000)]
    assert_same_ids(backend, ODD + mixtures)


def test_tokie_gives_the_same_ids_for_real_reviews(backend, real_imdb):
    corpus = load_imdb(Path(real_imdb.partition("=")[2]), False)
    assert_same_ids(backend, corpus.train.texts[::25])
