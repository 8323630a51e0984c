"""This module normalises Unicode text, so that a word gets the same tokens however it was typed.

For example, curly apostrophes become straight, styled letters become plain, and invisible
characters are removed. A tokenizer stores these rules in its tokenizer.json, so a saved model keeps
the rules that it was trained with.
"""

import re
import unicodedata

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

# These are soft hyphens, zero-width characters, fillers and marks of the writing direction.
INVISIBLE = "\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff"
# These are variation selectors, tags and skin tones.
VARIANTS = "\ufe00-\ufe0f\U000e0000-\U000e01ef\U0001f3fb-\U0001f3ff"
# These are lines over, under and through letters, Arabic's elongation, and frames such as a keycap.
DECORATION = "\u0305\u0332-\u0337\u035f\u0640\u20d0-\u20ff"
# NFKD would turn these signs, such as ™, into letters at the end of the preceding word.
SIGNS = "\u2120\u2122\u2139"
JOINERS = "\u200c\u200d"
# In these scripts, such as those of Persian and Hindi, zero-width joiners are part of the spelling.
SPELLED_WITH_JOINERS = "\u0600-\u0dff\u1000-\u109f\u1780-\u18af"
NOISE = f"[{INVISIBLE}{VARIANTS}{DECORATION}{SIGNS}{JOINERS}]"

# The next three tables map patterns to replacements. Python and the tokenizers library must read
# each pattern alike. AS_TYPED applies first. NFKD then makes styled letters plain and separates
# accents from their letters. One of the DECOMPOSED tables applies last.
AS_TYPED = {
    re.compile(f"{NOISE}(?<![{SPELLED_WITH_JOINERS}][{JOINERS}])"): "",
    re.compile("\u2018|\u2019|\xb4"): "'",
}
# NFKD splits this Thai vowel in two, so it is joined again.
DECOMPOSED = {re.compile("\u0e4d\u0e32"): "\u0e33"}
# Lower-casing alone would not make a word with one of these letters equal its form in capitals.
DECOMPOSED_UNCASED = DECOMPOSED | {
    # A capital I may stand for the dotted or the Turkish dotless i.
    re.compile("\u0131|i\u0307|I\u0307"): "i",
    re.compile("ß|ẞ"): "ss",
    re.compile("ς"): "\u03c3",
    # Greek words in capitals are written without their accents.
    re.compile("[\u0300-\u0345](?<=[\u0391-\u03c9].)[\u0300-\u0345]*"): "",
}
# This matches a non-ASCII symbol, including emoji that Unicode has yet to assign. It excludes ▁,
# which some tokenizers use for a space.
SYMBOL = r"[\p{S}\x{1f000}-\x{1faff}&&[^\x00-\x7f▁]]"


def normalise_text(text: str, cased: bool = False) -> str:
    """Return a text in its normal form, for comparing texts. It is lower-cased unless `cased`.

    The result equals that of the tokenizer's normalizer followed by lower-casing, but is quicker to
    compute.
    """
    if text.isascii():
        return text if cased else text.lower()
    for pattern, replacement in AS_TYPED.items():
        text = pattern.sub(replacement, text)
    text = unicodedata.normalize("NFKD", text)
    text = text if cased else text.lower()
    for pattern, replacement in (DECOMPOSED if cased else DECOMPOSED_UNCASED).items():
        text = pattern.sub(replacement, text)
    return unicodedata.normalize("NFC", text)


def normalizer(cased: bool) -> normalizers.Sequence:
    """Return this module's rules as a normalizer for the tokenizers library.

    The result does not lower-case. It runs before a tokenizer's own normalizer, which may do so.
    """
    before, after = (
        [normalizers.Replace(Regex(old.pattern), new) for old, new in stage.items()]
        for stage in (AS_TYPED, DECOMPOSED if cased else DECOMPOSED_UNCASED)
    )
    return normalizers.Sequence([*before, normalizers.NFKD(), *after, normalizers.NFC()])


def add_normalisation(backend: Tokenizer) -> None:
    """Make a tokenizer normalise its input, and treat each symbol or emoji as a separate word.

    The tokenizer is changed in place. A cased tokenizer stays cased.
    """
    own = [backend.normalizer] if backend.normalizer else []
    cased = not own or "A" in own[0].normalize_str("A")
    backend.normalizer = normalizers.Sequence([normalizer(cased), *own])

    alone = SYMBOL
    # WordPiece turns a whole word into [UNK] if one character is unknown, so such characters are
    # split off too.
    if isinstance(backend.model, models.WordPiece):
        prefix = backend.model.continuing_subword_prefix
        known = sorted(token[-1] for token in backend.get_vocab() if token[:-1] == prefix)
        alone += rf"|[^\x00-\x7f{''.join(c for c in known if not c.isascii())}]"
    split = pre_tokenizers.Split(Regex(f" ?(?:{alone})"), "isolated")
    own = [backend.pre_tokenizer] if backend.pre_tokenizer else []
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, *own])
