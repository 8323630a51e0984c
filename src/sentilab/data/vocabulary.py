"""Where a tokenizer comes from: the hub, a folder, or the training text."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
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

from sentilab.config import Config, TokenizerConfig
from sentilab.data.corpus import digest
from sentilab.data.hub import downloading
from sentilab.data.tokens import MASK, PAD, TextEncoder
from sentilab.errors import UserError
from sentilab.files import cache_folder, write_atomically

log = logging.getLogger(__name__)
TRAINED = "trained"
CLS, SEP = "[CLS]", "[SEP]"
MANY_UNKNOWN = 0.05  # of the words
SAMPLE_TEXTS = 500
REMEDY = (
    "Set tokenizer.name to a folder that holds it, or use tokenizer=trained. "
    "With that and IMDB_PATH, or with `train experiment=demo`, nothing is downloaded."
)


def build_encoder(config: Config, texts: Iterable[str]) -> TextEncoder:
    """`texts` is read only to train a vocabulary."""
    data = config.data
    tokenizer = _build_tokenizer(config.tokenizer, texts, data.strip_breaks)
    encoder = TextEncoder(tokenizer, data.max_length, data.truncation, data.keep_padding)
    if config.task == "classification" or (encoder.opening and encoder.closing):
        return encoder
    # A language model needs a marker to start from, and one to end with.
    tokenizer.add_special_tokens([CLS, SEP])
    ids = tokenizer.get_vocab()
    tokenizer.post_processor = processors.BertProcessing((SEP, ids[SEP]), (CLS, ids[CLS]))
    return replace(encoder)


def unknown_share(encoder: TextEncoder, texts: list[str]) -> float:
    """The share of words, in an even sample of the texts, that the tokenizer cannot spell."""
    tokenizer = encoder.tokenizer
    unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or "<unk>")
    sample = texts[:: max(1, len(texts) // SAMPLE_TEXTS)]
    words = [word for text in sample for word in text[:500].split()]
    spelled = tokenizer.encode_batch_fast(words, add_special_tokens=False)
    return sum(unknown in word.ids for word in spelled) / max(1, len(words))


def warn_if_unknown(encoder: TextEncoder, texts: list[str]) -> None:
    if (share := unknown_share(encoder, texts)) >= MANY_UNKNOWN:
        log.warning(
            "%.0f%% of the words are unknown to this tokenizer, so the model cannot read them. "
            "Train with tokenizer=trained, which learns a vocabulary from your text.",
            100 * share,
        )


def _build_tokenizer(
    config: TokenizerConfig, texts: Iterable[str], strip_breaks: bool
) -> Tokenizer:
    trained = config.name == TRAINED
    tokenizer = _untrained(config) if trained else load_pretrained(config.name)
    if strip_breaks:  # inside the tokenizer, so that tokenizer.json alone defines the tokens
        # Byte-level tokens keep every space, so there a run of breaks becomes just one.
        breaks = "(<br ?/?>)+" if trained and config.byte_level else "<br ?/?>"
        strip = normalizers.Replace(Regex(breaks), " ")
        own = tokenizer.normalizer
        tokenizer.normalizer = strip if own is None else normalizers.Sequence([strip, own])
    if trained:
        tokenizer = _trained(tokenizer, config, list(texts))
    tokenizer.add_special_tokens([PAD, MASK])
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _untrained(config: TokenizerConfig) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
    lowercase = [normalizers.Lowercase()] * config.lowercase
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), *lowercase])
    if config.byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
        tokenizer.decoder = decoders.ByteLevel()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing((SEP, 3), (CLS, 2))
    return tokenizer


def _trained(tokenizer: Tokenizer, config: TokenizerConfig, texts: list[str]) -> Tokenizer:
    key = digest([tokenizer.to_str(), str(config.vocab_size), *texts])
    copy = cache_folder() / "tokenizers" / f"{key}.json"
    if not copy.exists():
        # BPE, because WordPiece training gives another vocabulary in every process.
        trainer = trainers.BpeTrainer(
            vocab_size=config.vocab_size,
            special_tokens=[PAD, "[UNK]", CLS, SEP, MASK],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if config.byte_level else [],
            show_progress=False,
        )
        tokenizer.train_from_iterator(texts, trainer)
        write_atomically(copy, tokenizer.to_str())
    return Tokenizer.from_file(str(copy))


def load_pretrained(name: str) -> Tokenizer:
    """A tokenizer by hub id, folder or tokenizer.json."""
    if Path(name).exists():
        file = Path(name) if Path(name).is_file() else Path(name, "tokenizer.json")
        try:
            return Tokenizer.from_file(str(file)) if file.exists() else _convert(name, local=True)
        except Exception as error:  # tokenizers raises a bare Exception
            raise UserError(f"{name} holds no readable tokenizer: {error}") from error
    # Our own copy saves importing transformers, which takes seconds.
    copy = cache_folder() / "tokenizers" / f"{digest([name])}.json"
    if not copy.exists():
        write_atomically(copy, _from_hub(name).to_str())
    return Tokenizer.from_file(str(copy))


def _from_hub(name: str) -> Tokenizer:
    if name.count("/") > 1 or name.startswith(("/", ".")):
        raise UserError(f"tokenizer.name={name} is neither a hub id nor an existing path.")
    with suppress(OSError, ValueError):  # the hub's own cache may hold only part of it
        if isinstance(try_to_load_from_cache(name, "tokenizer.json"), str):
            return _convert(name, local=True)
    with downloading(name, "model", "tokenizer.json", REMEDY):
        return _convert(name, local=False)


def _convert(name: str, local: bool) -> Tokenizer:
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(name, local_files_only=local, trust_remote_code=False)
    return loaded.backend_tokenizer
