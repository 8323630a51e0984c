"""WordPiece through tokie, which is over ten times as quick as the tokenizers library.

The two disagree on some rare characters, such as those that Unicode has assigned lately. So tokie
gets only Latin text, and the tokenizers library remains the definition.
"""

import json
import re
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

BREAK = "<br ?/?>"
LATIN = "\t\n\r -~\x80-\u017f\u2010-\u2027"  # with its accents, dashes and quotation marks
OTHER_CHARACTER = re.compile(f"[^{LATIN}]")


class QuickTokenizer:
    def __init__(self, backend: Tokenizer, description: dict, strips_breaks: bool) -> None:
        import tokie

        self.backend, self.strips_breaks = backend, strips_breaks
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "tokenizer.json")).write_text(json.dumps(description))
            self.tokie: Any = tokie.Tokenizer.from_json(str(file))

    @classmethod
    def of(cls, backend: Tokenizer) -> "QuickTokenizer | None":
        """None unless it is a tokenizer like BERT's, and tokie gives its ids for each character."""
        description = json.loads(backend.to_str())
        steps = (description["normalizer"] or {}).get("normalizers", [description["normalizer"]])
        strips_breaks = steps[:1] == [
            {"type": "Replace", "pattern": {"Regex": BREAK}, "content": " "}
        ]
        parts = *steps[strips_breaks:], description["pre_tokenizer"], description["model"]
        kinds = [part and part["type"] for part in parts]
        if kinds != ["BertNormalizer", "BertPreTokenizer", "WordPiece"] or not find_spec("tokie"):
            return None
        quick = cls(backend, description | {"normalizer": steps[-1]}, strips_breaks)
        trials = [f"Un{c}able {c}" for c in map(chr, range(0x2028)) if not OTHER_CHARACTER.match(c)]
        trials += [f"a{token.content}b" for token in backend.get_added_tokens_decoder().values()]
        expected = [encoding.ids for encoding in backend.encode_batch_fast(trials)]
        return quick if [ids.tolist() for ids in quick.encode(trials)] == expected else None

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        plain = [re.sub(BREAK, " ", text) for text in texts] if self.strips_breaks else list(texts)
        others = [index for index, text in enumerate(texts) if OTHER_CHARACTER.search(text)]
        for index in others:
            plain[index] = ""
        ids, lengths = self.tokie.encode_batch_flat(plain)
        rows = np.split(ids.astype(np.int32), lengths.cumsum(dtype=np.int64)[:-1])
        encodings = self.backend.encode_batch_fast([texts[index] for index in others])
        for index, encoding in zip(others, encodings, strict=True):
            rows[index] = np.array(encoding.ids, dtype=np.int32)
        return rows
