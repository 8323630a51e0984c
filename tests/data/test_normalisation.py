"""The same text gets the same tokens and the same answer, however it was typed."""

import csv
import random
import unicodedata
from pathlib import Path
from string import ascii_lowercase

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from sentilab.config import Config, DataConfig, TokenizerConfig
from sentilab.data.normalisation import normalise_text, normalizer
from sentilab.data.vocabulary import adapt_published, build_tokenizer


def styled(text, first):
    """Return the text in the styled Unicode alphabet whose letter "a" is `first`."""
    return text.translate({ord(c): ord(first) + n for n, c in enumerate(ascii_lowercase)})


def nfd(text):
    return unicodedata.normalize("NFD", text)


SAME = [
    *((styled("great", first), "great") for first in "\uff41\U0001d41a\U0001d586ⓐ"),
    *((mark.join("great"), "great") for mark in "\xad\u200b\u200c\u200d\u2060\ufeff\u202e\u0336"),
    ("ﬁne", "fine"),
    ("great™", "great"),
    ("don\u2019t", "don't"),
    (nfd("재미있는 영화"), "재미있는 영화"),
    (nfd("tuyệt vời"), "tuyệt vời"),
    ("ｶﾞｲﾄﾞ", "ガイド"),
    ("👍🏿", "👍"),
    ("❤\ufe0f", "❤"),
    ("👩\u200d🔬", "👩🔬"),
]
SAME_BUT_FOR_CASE = [
    ("IŞILTILI", "\u0131ş\u0131lt\u0131l\u0131"),
    ("İLGİNÇ", "ilginç"),
    ("İLGİNÇ".lower(), "ilginç"),
    ("GROSSARTIG", "großartig"),
    ("ΥΠΕΡΟΧΟΣ", "υπέροχος"),
]
PARTED = [
    ("great😀", "great 😀"),
    ("👀great", "👀 great"),
    ("♥great♥", "♥ great ♥"),
    ("great🔥🔥fine", "great 🔥 🔥 fine"),
    # This emoji is newer than Python 3.11's Unicode tables.
    ("\U0001fa77great", "\U0001fa77 great"),
]
DIFFERENT = [
    ("लड़का", "लड़की"),
    ("क्\u200dष", "क्ष"),
    ("น้ำ", "นา"),
    ("ไม่", "ไม้"),
    ("má", "mà"),
    ("نامه\u200cای", "نامهای"),
    ("мой", "мои"),
    ("ガス", "カス"),
]
TEXTS = [text for pair in SAME + SAME_BUT_FOR_CASE + PARTED + DIFFERENT for text in pair]


def wordpiece(lowercase=True):
    """Return a tokenizer like BERT's, with a vocabulary of letters and a few words."""
    pieces = [*ascii_lowercase, "G", "'", "♥"]
    tokens = ["[UNK]", "great", "fine", *pieces, *(f"##{piece}" for piece in pieces)]
    backend = Tokenizer(models.WordPiece({token: n for n, token in enumerate(tokens)}))
    backend.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return backend


def reader(normalise=True, **settings):
    wordpiece().save("wordpiece.json")
    config = Config(data=DataConfig(normalise=normalise), tokenizer=TokenizerConfig(**settings))
    backend = Tokenizer.from_str(build_tokenizer(config, TEXTS).backend.to_str())
    return lambda text: backend.encode(text).tokens


LEARNED = [{"name": "trained", **kind} for kind in ({}, {"mark_words": True}, {"byte_level": True})]


@pytest.mark.parametrize("settings", [*LEARNED, {"name": "wordpiece.json"}], ids=str)
def test_every_kind_of_tokenizer_reads_the_same_text_alike(settings):
    read = reader(**settings)
    for typed, plain in SAME + SAME_BUT_FOR_CASE + PARTED:
        assert read(typed) == read(plain), ascii(typed)
    assert "[UNK]" not in read("😀👀🔥\U0001fa77")


@pytest.mark.parametrize("settings", LEARNED[1:], ids=str)
def test_marks_and_joiners_that_carry_meaning_stay(settings):
    read = reader(**settings)
    for one, other in DIFFERENT:
        assert read(one) != read(other)
        assert normalise_text(one) == unicodedata.normalize("NFC", one)


def test_a_cased_tokenizer_stays_cased():
    read = reader(name="trained", lowercase=False)
    assert all(read(typed) == read(plain) for typed, plain in SAME)
    assert all(read(typed) != read(plain) for typed, plain in SAME_BUT_FOR_CASE)


def test_without_normalisation_a_text_is_read_as_typed():
    assert reader(False, name="wordpiece.json")("great😀 \uff47reat") == ["[UNK]", "[UNK]"]


@pytest.mark.parametrize("lowercase, first", [(True, "g"), (False, "G")])
def test_a_published_tokenizer_keeps_its_tokens_and_the_known_part_of_a_word(lowercase, first):
    adapt_published(backend := wordpiece(lowercase), DataConfig(normalise=True))
    assert backend.get_vocab() == wordpiece().get_vocab()
    encoding = backend.encode(text := "\uff27 ሀgreat😀")
    assert encoding.tokens == [first, "[UNK]", "great", "[UNK]"]
    assert [text[start:end] for start, end in encoding.offsets] == ["\uff27", "ሀ", "great", "😀"]
    assert (backend.encode("ß").tokens == ["s", "##s"]) == lowercase


def test_texts_are_compared_as_tokenizers_read_them():
    assert all(
        normalise_text(typed) == normalise_text(plain) for typed, plain in SAME + SAME_BUT_FOR_CASE
    )
    rng, characters = random.Random(0), sorted({*"".join(TEXTS), *"Iẞ\u0307"})
    # Normalisation never reorders the characters of these combining classes.
    characters = [c for c in characters if unicodedata.combining(c) in (0, 230)]
    uncased = normalizers.Sequence([normalizer(cased=False), normalizers.Lowercase()])
    cased = normalizer(cased=True)
    for text in ("".join(rng.choices(characters, k=6)) for _ in range(3000)):
        assert normalise_text(text) == uncased.normalize_str(text), ascii(text)
        assert normalise_text(text, cased=True) == cased.normalize_str(text), ascii(text)


@pytest.mark.parametrize("tokenizer", ["tokenizer=trained", "tokenizer.name=wordpiece.json"])
def test_a_run_knows_words_however_typed_and_learns_from_emoji(cli, tokenizer):
    wordpiece().save("wordpiece.json")
    rng, signs = random.Random(0), {"good": ["great", "🎉"], "bad": ["s\u0131k\u0131", "👎"]}
    rows = [
        (" ".join([*rng.sample(ascii_lowercase, 3), rng.choice(signs[label])]), label)
        for label in ["good", "bad"] * 100
    ]
    with Path("a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    cli("train", "data.path=a.csv", "recipe=linear", tokenizer, "hydra.run.dir=run").ok()

    good = ["👀great", styled("great", "\uff41"), "gr\xadeat", "a🎉"]
    bad = ["SIKI", "SIKI👀", "a👎🏽"]
    answers = cli("predict", "--checkpoint=run", *good, *bad, "--json").json_lines()
    assert [answer["label"] for answer in answers] == ["good"] * len(good) + ["bad"] * len(bad)
