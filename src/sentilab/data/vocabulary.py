"""This module builds a run's tokenizer, by adapting a published vocabulary or learning one."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from sentilab.config import Config, DataConfig, TokenizerConfig
from sentilab.data.normalisation import add_normalisation
from sentilab.data.quick_tokenizer import BREAK
from sentilab.data.tokenizer_files import load_or_make, load_pretrained
from sentilab.data.tokenizing import unknown_words
from sentilab.data.tokens import CLS, MASK, PAD, SEP, TextTokenizer

TRAINED = "trained"
SPECIAL_TOKENS = [PAD, "[UNK]", CLS, SEP, MASK]
# Longer words are split before a vocabulary is learned. No token may contain a long number.
LONGEST_WORD, LONG_NUMBER = 200, re.compile(r"\d{5}")
# A token of at least LONG_TOKEN characters is kept only if at least MANY_ROWS rows have it.
LONG_TOKEN, MANY_ROWS = 8, 20
TEXTS_AT_A_TIME = 4096


def build_tokenizer(config: Config, texts: Iterable[str]) -> TextTokenizer:
    """Return the tokenizer that the config names, which is bert-base-uncased by default.

    With `tokenizer=trained`, the vocabulary is learned from `texts`. With `data.normalise=true`,
    a published vocabulary gains any symbols in `texts` that it lacks, such as emoji.
    """
    data = config.data
    backend = _build_backend(config.tokenizer, texts, data)
    return TextTokenizer(backend, data.max_length, data.truncation, data.keep_padding)


def _build_backend(config: TokenizerConfig, texts: Iterable[str], data: DataConfig) -> Tokenizer:
    """Learn or load the tokenizers library's Tokenizer, and give it [PAD] and [MASK] tokens."""
    if config.name == TRAINED:
        backend = _learn_vocabulary(_build_empty_bpe(config, data), config, list(texts), data)
    else:
        backend = load_pretrained(config.name)
        backend.no_truncation()
        backend.no_padding()
        adapt_published(backend, data)
        if data.normalise:
            backend.add_tokens(unknown_words(backend, _symbols(backend, texts)))
    backend.add_special_tokens([PAD, MASK])
    return backend


def _symbols(backend: Tokenizer, texts: Iterable[str]) -> list[str]:
    """Return the symbols and punctuation in the non-ASCII texts, as `backend` normalises them.

    Python may list the newest emoji as unassigned, in the category Cn, so that category counts too.
    """
    typed = set().union(*(text for text in texts if not text.isascii()))
    read = set(backend.normalizer.normalize_str(" ".join(typed)))
    return sorted(c for c in read if unicodedata.category(c).startswith(("S", "P", "Cn")))


def adapt_published(backend: Tokenizer, data: DataConfig) -> None:
    """Apply `data.normalise` and `data.strip_breaks` to a published tokenizer, in place.

    The vocabulary does not change.
    """
    if data.normalise:
        add_normalisation(backend)
    if data.strip_breaks:
        read_as_space(backend)


def read_as_space(backend: Tokenizer, pattern: str = BREAK) -> None:
    """Make a tokenizer read each match of `pattern`, by default <br />, as a space.

    The replacement is part of the tokenizer, so that tokenizer.json alone defines the tokens.
    """
    strip, earlier = normalizers.Replace(Regex(pattern), " "), backend.normalizer
    backend.normalizer = strip if earlier is None else normalizers.Sequence([strip, earlier])


def _build_empty_bpe(config: TokenizerConfig, data: DataConfig) -> Tokenizer:
    """Return a byte-pair encoding (BPE) tokenizer that has its rules but no vocabulary yet."""
    backend = Tokenizer(models.BPE(unk_token="[UNK]"))
    steps: list[normalizers.Normalizer] = [] if data.normalise else [normalizers.NFKC()]
    if config.lowercase:
        steps.append(normalizers.Lowercase())
    if config.byte_level:
        backend.pre_tokenizer = pre_tokenizers.ByteLevel()
        backend.decoder = decoders.ByteLevel()
    elif config.mark_words:
        steps += normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()
        symbols = pre_tokenizers.Split(Regex(r"▁?[^\p{L}\p{M}\p{N}▁]"), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), symbols])
        backend.decoder = decoders.Metaspace()
    else:
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing((SEP, 3), (CLS, 2))
    backend.normalizer = normalizers.Sequence(steps)
    if data.normalise:
        add_normalisation(backend)
    # Byte-level tokens keep every space, so a run of breaks becomes just one space.
    if data.strip_breaks:
        read_as_space(backend, f"({BREAK})+" if config.byte_level else BREAK)
    return backend


def is_learned(backend: Tokenizer) -> bool:
    """Return whether a tokenizer's vocabulary was learned from training text.

    A learned vocabulary is recognised by its first tokens, which are SPECIAL_TOKENS.
    """
    return [*map(backend.id_to_token, range(len(SPECIAL_TOKENS)))] == SPECIAL_TOKENS


def _learn_vocabulary(
    backend: Tokenizer, config: TokenizerConfig, texts: list[str], data: DataConfig
) -> Tokenizer:
    """Learn a BPE vocabulary from the texts, or load the cached result of the same training."""

    def learn() -> Tokenizer:
        # BPE is used because WordPiece training gives a different vocabulary in every process.
        trainer = trainers.BpeTrainer(
            vocab_size=config.vocab_size,
            min_frequency=config.min_frequency,
            special_tokens=SPECIAL_TOKENS,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if config.byte_level else [],
            show_progress=False,
        )
        if data.has_first_rules:
            backend.train_from_iterator(texts, trainer)
            return backend
        # The time that BPE takes to learn from a word grows with the square of its length.
        pieces = [_split_long_words(text) for text in texts]
        backend.train_from_iterator(pieces, trainer)
        return _without_private_tokens(backend, pieces)

    settings = config.vocab_size, config.min_frequency, data.rules_version
    return load_or_make([backend.to_str(), *map(str, settings), *texts], learn)


def _split_long_words(text: str) -> str:
    """Return the text with a space inserted after every LONGEST_WORD characters of a word."""
    # Nearly all texts are left as they are, and splitting finds that out sooner than a regex.
    is_usual = max(map(len, text.split()), default=0) < LONGEST_WORD
    return text if is_usual else re.sub(rf"\S{{{LONGEST_WORD}}}", r"\g<0> ", text)


def _without_private_tokens(backend: Tokenizer, texts: list[str]) -> Tokenizer:
    """Return the tokenizer without tokens that could give away a card number or a password.

    Anyone who gets the model can read its vocabulary. A token with a long run of digits is
    therefore dropped. A long token is dropped too, unless many rows have it, alone or inside a
    longer token.
    """
    stored = json.loads(backend.to_str())
    vocabulary, merges = stored["model"]["vocab"], stored["model"]["merges"]
    rare = _rare_long_tokens(backend, merges, texts)
    dropped, kept = set(), []
    for first, second in merges:
        token = first + second
        if token in rare or LONG_NUMBER.search(token) or first in dropped or second in dropped:
            dropped.add(token)
        else:
            kept.append([first, second])
    dropped.difference_update(map("".join, kept))  # Two merges can make the same token.
    tokens = (token for token in sorted(vocabulary, key=vocabulary.get) if token not in dropped)
    stored["model"] |= {"vocab": {token: n for n, token in enumerate(tokens)}, "merges": kept}
    return Tokenizer.from_str(json.dumps(stored))


def _rare_long_tokens(backend: Tokenizer, merges: list[list[str]], texts: list[str]) -> set[str]:
    """Return the long tokens that occur in too few rows, alone or inside a longer token.

    Counting stops early once every long token has occurred often enough.
    """
    ids, rows_by_id = backend.get_vocab(), Counter[int]()
    rare = {token for token in ids if len(backend.decode([ids[token]]).strip()) >= LONG_TOKEN}
    for start in range(0, len(texts), TEXTS_AT_A_TIME):
        for encoding in backend.encode_batch_fast(texts[start : start + TEXTS_AT_A_TIME]):
            rows_by_id.update(set(encoding.ids))
        rows = {token: rows_by_id[number] for token, number in ids.items()}
        for first, second in reversed(merges):
            for part in (first, second):
                rows[part] = max(rows[part], rows[first + second])
        if not (rare := {token for token in rare if rows[token] < MANY_ROWS}):
            break
    return rare
