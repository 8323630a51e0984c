import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sentilab.config import Config, DataConfig, TokenizerConfig
from sentilab.data.tokenizing import cached_tokens, unknown_share
from sentilab.data.vocabulary import build_tokenizer

LETTERS = " ".join("abcdefghijklmnopqrst")


def tokenizer_for(texts, **data):
    return build_tokenizer(
        Config(data=DataConfig(**data), tokenizer=TokenizerConfig("trained")), texts
    )


def spelled(tokenizer, text):
    return " ".join(map(tokenizer.backend.id_to_token, tokenizer.encode([text])[0]))


@pytest.mark.parametrize(
    "settings, text, expected",
    [
        ({}, LETTERS, "[CLS] a b c d e f [SEP]"),
        ({"truncation": "ends"}, LETTERS, "[CLS] a p q r s t [SEP]"),
        ({"keep_padding": True}, "a b c d", "[CLS] a b c d [SEP] [PAD] [PAD]"),
        ({"strip_breaks": True}, "a<br /><br />b", "[CLS] a b [SEP]"),
    ],
)
def test_texts_are_cut_padded_and_cleaned_as_configured(settings, text, expected):
    assert spelled(tokenizer_for([LETTERS], max_length=8, **settings), text) == expected


def test_the_cache_is_keyed_by_text_and_tokenizer_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTILAB_CACHE", str(tmp_path))
    tokenizers = tokenizer_for([LETTERS]), tokenizer_for(["c b"])
    cases = [(e, texts) for e in tokenizers for texts in (["a b", "c"], ["a", " bc"], ["a b", "d"])]

    def agrees(case):
        tokenizer, texts = case
        found, expected = cached_tokens(tokenizer, texts), tokenizer.tokenize(texts)
        return [row.tolist() for row in found] == [row.tolist() for row in expected]

    with ThreadPoolExecutor(8) as pool:  # Several threads write each file at once.
        assert all(pool.map(agrees, [case for case in cases for _ in range(8)]))
    files = list((tmp_path / "tokens").iterdir())
    assert len(files) == len(cases)
    files[0].write_bytes(files[0].read_bytes()[:100])
    assert all(map(agrees, cases))
    monkeypatch.setattr(tokenizers[0], "tokenize", None)
    assert len(cached_tokens(*cases[0])) == 2


def test_a_trained_vocabulary_spells_any_script():
    texts = ["정말 재미있는 영화", "这部电影很好看", "Очень скучно", "फ़िल्म अच्छी थी 🎬"]
    assert unknown_share(tokenizer_for(texts), texts) == 0
    assert unknown_share(tokenizer_for([LETTERS]), texts) == 1


def test_a_trained_vocabulary_is_the_same_in_every_process():
    script = (
        "from sentilab.config import *; from sentilab.data import demo, vocabulary as v;"
        "c = Config(tokenizer=TokenizerConfig('trained', 120));"
        "print(v.build_tokenizer(c, demo.load_demo(0).test.texts).backend.to_str())"
    )
    one, other = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert one == other
