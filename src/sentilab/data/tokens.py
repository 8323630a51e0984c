"""The one path from text to token ids, for training and prediction alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from tokenizers import Tokenizer

from sentilab.data.quick_tokenizer import QuickTokenizer

PAD, MASK, CLS, SEP = "[PAD]", "[MASK]", "[CLS]", "[SEP]"
END_OF_TEXT = "<|endoftext|>"  # GPT-2 has no other special token
CHUNK = 1024  # texts for each call of the tokenizer, whose output is bulky
MUCH_TEXT = 100_000  # characters in all, which repay the making of a QuickTokenizer
SCORING_TOKENS = 8192  # a batch's activations then stay in the CPU's cache

TokenRows = list[np.ndarray]
_quick = lru_cache(maxsize=2)(QuickTokenizer.of)  # not a member, since it cannot be pickled


@dataclass
class Examples:
    """Token rows with their targets."""

    tokens: TokenRows
    targets: np.ndarray
    truncated: int = 0  # how many of the texts were too long

    def __len__(self) -> int:
        return len(self.tokens)

    def take(self, indices: np.ndarray) -> "Examples":
        return Examples([self.tokens[index] for index in indices], self.targets[indices])


def token_counts(rows: TokenRows, vocab_size: int) -> np.ndarray:
    return np.bincount(np.concatenate(rows), minlength=vocab_size)


def padded(rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """-> ids [B, L], with zeros after each text's end, and lengths [B]"""
    lengths = [len(row) for row in rows]
    ids = np.zeros((len(rows), max(1, *lengths)), dtype=np.int64)
    for line, row in zip(ids, rows, strict=True):
        line[: len(row)] = row
    return ids, np.array(lengths, dtype=np.int64)


def batches_by_length(rows: TokenRows, tokens: int = SCORING_TOKENS) -> Iterator[list[int]]:
    """Indices of rows of like length, about `tokens` to a batch, the longest first."""
    order = np.argsort([-len(row) for row in rows], kind="stable").tolist()
    start = 0
    while start < len(order):
        size = max(1, tokens // max(32, len(rows[order[start]])))
        yield order[start : start + size]
        start += size


@dataclass
class TextTokenizer:
    backend: Tokenizer
    max_length: int
    truncation: str
    keep_padding: bool

    def __post_init__(self) -> None:
        self.pad_id, self.mask_id = self._id_of(PAD, "<pad>"), self._id_of(MASK, "<mask>")
        # How many markers, such as [CLS] and [SEP], open and close every text.
        one_token = self.backend.encode(self.backend.id_to_token(self.mask_id))
        inside = [part is not None for part in one_token.sequence_ids]
        self.opening, self.closing = inside.index(True), inside[::-1].index(True)
        self.characters_read = 0

    def _id_of(self, *spellings: str) -> int:
        found = map(self.backend.token_to_id, (*spellings, END_OF_TEXT))
        return next((index for index in found if index is not None), 0)

    @cached_property
    def vocab_size(self) -> int:
        return max(self.backend.get_vocab().values()) + 1

    @property
    def tail(self) -> int:
        """What a cut text keeps of its end. Reviewers sum up there, so `ends` keeps most."""
        return self.max_length * 3 // 4 if self.truncation == "ends" else self.closing

    def spellings(self) -> list[str]:
        """Each token's characters, after a space if it starts a word. Markers have none."""
        inside = getattr(self.backend.model, "continuing_subword_prefix", None)  # WordPiece's ##
        spelled = [""] * self.vocab_size
        for token, index in self.backend.get_vocab().items():
            if not inside:
                spelled[index] = token.replace("▁", " ").replace("Ġ", " ")
            else:
                spelled[index] = (
                    token.removeprefix(inside) if token.startswith(inside) else f" {token}"
                )
        for index, added in self.backend.get_added_tokens_decoder().items():
            spelled[index] = "" if added.special else spelled[index]
        return spelled

    def warm_up(self) -> None:
        """For a server, which would otherwise pause once it had read much text."""
        self.characters_read += MUCH_TEXT
        _quick(self.backend)

    def tokenize(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """Each text's ids, whatever their number."""
        self.characters_read += sum(map(len, texts))
        quick = _quick(self.backend) if self.characters_read >= MUCH_TEXT else None
        for chunk in (texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)):
            if quick:
                yield from quick.encode(chunk)
            else:
                for encoding in self.backend.encode_batch_fast(chunk):
                    yield np.array(encoding.ids, dtype=np.int32)

    def truncate(self, ids: np.ndarray) -> np.ndarray:
        if len(ids) <= self.max_length:
            return ids
        return np.concatenate([ids[: self.max_length - self.tail], ids[len(ids) - self.tail :]])

    def cut_to(self, length: int | None) -> "TextTokenizer":
        """One that keeps no more than so many tokens."""
        return replace(self, max_length=length) if length and length < self.max_length else self

    def truncate_and_pad(self, ids: np.ndarray) -> np.ndarray:
        """As the model takes them."""
        ids = self.truncate(ids)
        if self.keep_padding:
            return np.pad(ids, (0, self.max_length - len(ids)), constant_values=self.pad_id)
        return ids

    def pieces(self, ids: np.ndarray) -> TokenRows:
        """All of a text, for a language model. Each piece starts on the last one's last token."""
        starts = range(0, len(ids) - 1, self.max_length - 1)
        return [ids[start : start + self.max_length] for start in starts]

    def encode(self, texts: Sequence[str]) -> TokenRows:
        return [self.truncate_and_pad(ids) for ids in self.tokenize(texts)]
