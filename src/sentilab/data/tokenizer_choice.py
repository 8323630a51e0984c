"""This module decides whether BERT's English, uncased tokenizer suits a user's texts.

If it does not, `tokenizer.auto=true` learns a vocabulary from the texts instead.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from unicodedata import normalize

import numpy as np
from scipy import sparse
from tokenizers import Tokenizer

from sentilab.config import TokenizerConfig
from sentilab.data.corpus import Rows
from sentilab.data.hub import HubIsBusy
from sentilab.data.normalisation import normalise_text
from sentilab.data.tokenizer_files import load_pretrained
from sentilab.data.vocabulary import TRAINED
from sentilab.errors import UserError

log = logging.getLogger(__name__)
LEARNED = TokenizerConfig(TRAINED, vocab_size=16_000, min_frequency=5, mark_words=True)
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 2000, 300
# A vocabulary is learned if the texts reach any of the next three limits.
MANY_FOREIGN = 0.01  # This share of the letters is not ASCII.
MANY_UNKNOWN = 0.01  # This share of the tokens is [UNK].
MANY_PIECES = 1.6  # An alphabetic word has this many tokens on average. English has 1.0 to 1.3.
# Case matters if keeping it gains this much accuracy, with this z-score in McNemar's test.
CLEAR_GAIN, CLEAR_Z = 0.03, 4.0


def choose_tokenizer(
    config: TokenizerConfig, rows: Rows, normalise: bool = True
) -> TokenizerConfig:
    """Resolve `tokenizer.auto`, and return the settings of a published or a learned tokenizer.

    The choice is made on a sample of the rows, normalised as the tokenizer will read them.
    """
    sample = rows.take(np.arange(0, len(rows), -(-len(rows) // SAMPLE_TEXTS)))
    read = partial(normalise_text, cased=True) if normalise else partial(normalize, "NFC")
    texts = [read(text[:SAMPLE_CHARACTERS]) for text in sample.texts]
    cased = case_carries_meaning(Rows(texts, sample.strata()))
    reason = (
        "upper and lower case tell the classes apart"
        if cased
        else _reason_to_learn(config.name, texts)
    )
    if reason is None:
        return replace(config, auto=False)
    log.info("Learning a tokenizer from this text in place of %s: %s.", config.name, reason)
    # The settings that differ from their defaults are the user's, and are kept.
    typed = dict(vars(config).items() - vars(TokenizerConfig()).items())
    return replace(replace(LEARNED, **typed), auto=False, lowercase=config.lowercase and not cased)


def reads_as_english(texts: list[str]) -> bool:
    """Return whether the texts have few non-ASCII letters, and BERT knows most words whole."""
    texts = [normalise_text(text[:SAMPLE_CHARACTERS], cased=True) for text in texts]
    if _foreign_share(texts) >= MANY_FOREIGN:
        return False
    return _tokens_per_word(load_pretrained(TokenizerConfig.name), texts) < MANY_PIECES


def _foreign_share(texts: list[str]) -> float:
    """Return the share of the letters that are not ASCII."""
    letters = {letter: n for letter, n in Counter("".join(texts)).items() if letter.isalpha()}
    foreign = sum(n for letter, n in letters.items() if not letter.isascii())
    return foreign / max(1, sum(letters.values()))


def _tokens_per_word(backend: Tokenizer, texts: list[str]) -> float:
    """Return the mean number of tokens in an alphabetic word, measured on every fourth text."""
    words = [word for text in texts[::4] for word in text.split() if word.isalpha()]
    return len(backend.encode(" ".join(words), add_special_tokens=False)) / max(1, len(words))


def _reason_to_learn(name: str, texts: list[str]) -> str | None:
    """Return the reason why the published tokenizer `name` does not suit the texts, or None."""
    if (share := _foreign_share(texts)) >= MANY_FOREIGN:
        return f"{share:.0%} of the letters have accents or are in another script"
    try:
        backend = load_pretrained(name)
    except HubIsBusy:
        raise
    except UserError:
        return "it is not cached, and the hub did not send it"
    encodings = backend.encode_batch(texts, add_special_tokens=False)
    tokens = [token for encoding in encodings for token in encoding.tokens]
    if (share := tokens.count("[UNK]") / max(1, len(tokens))) >= MANY_UNKNOWN:
        return f"{share:.0%} of the tokens are unknown to it"
    pieces = _tokens_per_word(backend, texts)
    return f"it cuts each word into {pieces:.1f} pieces" if pieces >= MANY_PIECES else None


def case_carries_meaning(rows: Rows) -> bool:
    """Return whether Naive Bayes is clearly more accurate on cased than on lower-cased words."""
    typed, lower = (_leave_one_out_hits(rows, spell) for spell in (str, normalise_text))
    gain, disputed = int(typed.sum() - lower.sum()), int((typed != lower).sum())
    return gain >= CLEAR_GAIN * len(rows) and gain >= CLEAR_Z * disputed**0.5


def _leave_one_out_hits(rows: Rows, spell: Callable[[str], str]) -> np.ndarray:
    """Return a mask of the rows that Naive Bayes gets right in leave-one-out validation.

    `spell` is applied to each text before it is split into words.
    """
    numbers: dict[str, int] = {}
    found = [
        {numbers.setdefault(w, len(numbers)) for w in re.findall(r"\w+", spell(text))}
        for text in rows.texts
    ]
    lengths = np.array([len(words) for words in found])
    texts = np.arange(len(rows)).repeat(lengths)
    words = np.array([word for in_row in found for word in in_row], dtype=int)
    # The counts are [words, classes], and start at 1 for Laplace smoothing.
    counts = np.ones((len(numbers) + 1, rows.targets.max() + 1))
    np.add.at(counts, (words, rows.targets[texts]), 1)
    present = sparse.csr_array((np.ones(len(words)), (texts, words)), (len(rows), len(counts)))
    scores = present @ np.log(counts / counts.sum(axis=0))
    # Leaving a row out lowers its class's count of each of the row's words by 1.
    in_row, totals = (
        counts[words, rows.targets[texts]] - 1,
        counts.sum(axis=0)[rows.targets] - lengths,
    )
    left_out = np.bincount(texts, np.log(in_row / totals[texts]), len(rows))
    scores[np.arange(len(rows)), rows.targets] = left_out
    return scores.argmax(axis=1) == rows.targets
