"""This module tokenizes whole splits, and caches their tokens on disk for the next run."""

import io
import logging
import zipfile
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from sentilab.data.corpus import Rows, TrainingData, digest
from sentilab.data.quick_tokenizer import split_rows
from sentilab.data.tokens import Examples, TextTokenizer, TokenRows
from sentilab.utils.files import cache_folder, keep_in_cache
from sentilab.utils.progress import progress_bar

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
MANY_UNKNOWN = 0.05  # The user is warned if at least this share of the words is unknown.
SAMPLE_TEXTS = 500


def tokenize_splits(tokenizer: TextTokenizer, data: TrainingData) -> tuple[Examples, Examples]:
    """Tokenize the training and validation rows, and warn of unknown words and of cut texts."""
    warn_if_unknown(tokenizer, data.train.texts)
    train, val = tokenize_rows(tokenizer, data.train), tokenize_rows(tokenizer, data.val)
    warn_if_cut(tokenizer, train, val)
    return train, val


def tokenize_rows(tokenizer: TextTokenizer, rows: Rows) -> Examples:
    """Return each row's token ids with its target. A text over the tokenizer's limit is cut."""
    tokens = cached_tokens(tokenizer, rows.texts)
    truncated = sum(len(ids) > tokenizer.max_length for ids in tokens)
    return Examples([*map(tokenizer.truncate_and_pad, tokens)], rows.targets, truncated)


def warn_if_cut(tokenizer: TextTokenizer, *splits: Examples) -> None:
    """Tell the user how many texts were too long to be read whole, if any were."""
    if cut := sum(split.truncated for split in splits):
        count = f"{cut:,} of {sum(map(len, splits)):,}"
        log.warning(
            "Texts that are cut to data.max_length=%d tokens: %s.", tokenizer.max_length, count
        )


def unknown_share(tokenizer: TextTokenizer, texts: list[str]) -> float:
    """Return the share of words that the tokenizer cannot spell, in an even sample of texts."""
    sample = texts[:: max(1, len(texts) // SAMPLE_TEXTS)]
    words = [word for text in sample for word in text[:500].split()]
    return len(unknown_words(tokenizer.backend, words)) / max(1, len(words))


def unknown_words(backend: Tokenizer, words: list[str]) -> list[str]:
    """Return the words that the tokenizer reads, wholly or in part, as its unknown token."""
    unknown = backend.token_to_id(getattr(backend.model, "unk_token", None) or "<unk>")
    spelled = backend.encode_batch_fast(words, add_special_tokens=False)
    return [word for word, tokens in zip(words, spelled, strict=True) if unknown in tokens.ids]


def warn_if_unknown(tokenizer: TextTokenizer, texts: list[str]) -> None:
    """Tell the user if the tokenizer cannot spell many of the words in the texts."""
    if (share := unknown_share(tokenizer, texts)) >= MANY_UNKNOWN:
        log.warning(
            "%.0f%% of the words are unknown to this tokenizer, so the model cannot read them. "
            "Train with tokenizer=trained, which learns a vocabulary from your text.",
            100 * share,
        )


def cached_tokens(tokenizer: TextTokenizer, texts: Sequence[str]) -> TokenRows:
    """Return each text's token ids, from the cache if these texts were tokenized before."""
    if not texts:
        return []
    key = digest([tokenizer.backend.to_str(), *texts])
    path = cache_folder() / "tokens" / f"v{FORMAT_VERSION}-{key}.npz"
    try:
        with np.load(path) as stored:
            ids, lengths = stored["ids"], stored["lengths"]
    except (OSError, KeyError, EOFError, ValueError, zipfile.BadZipFile):
        rows = list(
            progress_bar("tokenize", len(texts), "text", iterable=tokenizer.tokenize(texts))
        )
        ids, lengths = np.concatenate(rows), np.array([len(row) for row in rows])
        np.savez(buffer := io.BytesIO(), ids=ids, lengths=lengths)
        keep_in_cache(path, buffer.getbuffer())
    return split_rows(ids, lengths)
