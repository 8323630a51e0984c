"""WordPiece through tokie, which is over ten times as quick as the tokenizers library.

The two disagree on some rare characters, such as those that Unicode has assigned lately. So tokie
gets only Latin text, and the tokenizers library remains the definition.
"""

import json
import re
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from sentilab.data.normalisation import SYMBOL, normalizer

BREAK = "<br ?/?>"
BREAKS, NOT_ASCII = re.compile(BREAK), re.compile("[^\x00-\x7f]")
LATIN = "\t\n\r -~\x80-\u017f\u2010-\u2027"  # with its accents, dashes and quotation marks
OTHER_CHARACTER = re.compile(f"[^{LATIN}]")
CHARACTERS = OTHER_CHARACTER.sub("", "".join(map(chr, range(0x2028))))
PLAIN_ASCII = NOT_ASCII.sub("", CHARACTERS).encode()


class QuickTokenizer:
    def __init__(self, backend: Tokenizer, description: dict, strips_breaks: bool) -> None:
        import tokie

        self.backend, self.strips_breaks = backend, strips_breaks
        # tokie has BERT's own steps only. What ours do to a character is done for it beforehand.
        self.readings = {c: _reading(backend, c) or c for c in CHARACTERS if not c.isascii()}
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "tokenizer.json")).write_text(json.dumps(description))
            self.tokie: Any = tokie.Tokenizer.from_json(str(file))

    @classmethod
    def of(cls, backend: Tokenizer) -> "QuickTokenizer | None":
        """None unless it is a tokenizer like BERT's, and tokie gives its ids for each character."""
        description = json.loads(backend.to_str())
        steps = _steps(description["normalizer"], "normalizers")
        as_space = {"type": "Replace", "pattern": {"Regex": BREAK}, "content": " "}
        if strips_breaks := steps[:1] == [as_space]:
            del steps[0]
        ours = json.loads(normalizer(cased=False).__getstate__())["normalizers"]
        steps = [step for step in steps if step not in ours]
        splits = _steps(description["pre_tokenizer"], "pretokenizers")
        splits = [step for step in splits if SYMBOL not in step.get("pattern", {}).get("Regex", "")]
        kinds = [part["type"] for part in (*steps, *splits, description["model"])]
        if kinds != ["BertNormalizer", "BertPreTokenizer", "WordPiece"] or not find_spec("tokie"):
            return None
        description |= {"normalizer": steps[0], "pre_tokenizer": splits[0]}
        quick = cls(backend, description, strips_breaks)
        trials = [f"Un{c}able {c}" for c in CHARACTERS]
        trials += [f"a{token.content}b" for token in backend.get_added_tokens_decoder().values()]
        expected = [encoding.ids for encoding in backend.encode_batch_fast(trials)]
        return quick if [ids.tolist() for ids in quick.encode(trials)] == expected else None

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        plain = [BREAKS.sub(" ", text) for text in texts] if self.strips_breaks else list(texts)
        others = []
        for index, text in enumerate(plain):
            if not (unusual := text.encode().translate(None, PLAIN_ASCII).decode()):
                continue
            if OTHER_CHARACTER.search(unusual):
                others.append(index)
                plain[index] = ""
            else:
                plain[index] = NOT_ASCII.sub(lambda found: self.readings[found[0]], text)
        ids, lengths = self.tokie.encode_batch_flat(plain)
        rows = split_rows(ids.astype(np.int32), lengths)
        encodings = self.backend.encode_batch_fast([texts[index] for index in others])
        for index, encoding in zip(others, encodings, strict=True):
            rows[index] = np.array(encoding.ids, dtype=np.int32)
        return rows


def split_rows(ids: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """As np.split, in a fifth of its time."""
    return [ids[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])]


def _steps(part: dict | None, key: str) -> list[dict]:
    return part.get(key, [part]) if part else []


def _reading(backend: Tokenizer, character: str) -> str:
    """As it is normalised within a word, with spaces where it parts that word."""
    words = backend.pre_tokenizer.pre_tokenize_str(
        backend.normalizer.normalize_str(f"0{character}0")
    )
    return " ".join(word for word, _ in words)[1:-1]
