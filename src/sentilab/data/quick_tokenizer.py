"""This module speeds up BERT's WordPiece tokenizer more than tenfold, with the tokie library.

tokie and the tokenizers library disagree on some rare characters, such as those that Unicode has
assigned lately. The tokenizers library defines the correct tokens, so tokie gets only Latin text.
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
# These are the Latin characters, with their accents, dashes and quotation marks.
LATIN = "\t\n\r -~\x80-\u017f\u2010-\u2027"
OTHER_CHARACTER = re.compile(f"[^{LATIN}]")
CHARACTERS = OTHER_CHARACTER.sub("", "".join(map(chr, range(0x2028))))
PLAIN_ASCII = NOT_ASCII.sub("", CHARACTERS).encode()


class QuickTokenizer:
    """A QuickTokenizer gives the same token ids as the tokenizer `backend`, but more quickly."""

    def __init__(self, backend: Tokenizer, description: dict, strips_breaks: bool) -> None:
        """Load tokie from `description`, which is a tokenizer.json with only BERT's own rules."""
        import tokie

        self.backend, self.strips_breaks = backend, strips_breaks
        # tokie knows only BERT's rules, so `encode` applies our normalisation beforehand. This
        # table holds the result for each Latin character outside ASCII.
        self.readings = {
            c: _normalise_character(backend, c) or c for c in CHARACTERS if not c.isascii()
        }
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "tokenizer.json")).write_text(json.dumps(description))
            self.tokie: Any = tokie.Tokenizer.from_json(str(file))

    @classmethod
    def try_build(cls, backend: Tokenizer) -> "QuickTokenizer | None":
        """Return a QuickTokenizer for `backend`, or None if tokie cannot replace it.

        tokie must be installed, the tokenizer must be built like BERT's, and both must give the
        same ids on a trial of every Latin character and added token.
        """
        description = json.loads(backend.to_str())
        steps = _components(description["normalizer"], "normalizers")
        as_space = {"type": "Replace", "pattern": {"Regex": BREAK}, "content": " "}
        if strips_breaks := steps[:1] == [as_space]:
            del steps[0]
        ours = json.loads(normalizer(cased=False).__getstate__())["normalizers"]
        steps = [step for step in steps if step not in ours]
        splits = _components(description["pre_tokenizer"], "pretokenizers")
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
        """Return each text's token ids. A text with a non-Latin character goes to `backend`."""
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
    """Split flat token ids into rows of the given lengths, five times as quickly as np.split."""
    return [ids[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])]


def _components(part: dict | None, key: str) -> list[dict]:
    """Return the components of a normalizer or pre-tokenizer in a tokenizer.json, as a list."""
    return part.get(key, [part]) if part else []


def _normalise_character(backend: Tokenizer, character: str) -> str:
    """Return what `backend` turns a character into when it occurs inside a word.

    The result has a space wherever the character splits the word.
    """
    words = backend.pre_tokenizer.pre_tokenize_str(
        backend.normalizer.normalize_str(f"0{character}0")
    )
    return " ".join(word for word, _ in words)[1:-1]
