"""One reading for a text, however it was typed.

Tokenizers carry these steps in their tokenizer.json, so a stored model keeps those it trained with.
"""

import re
import unicodedata

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

# Soft hyphens, zero-width characters, fillers and marks of direction
INVISIBLE = "\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff"
# Variation selectors, tags and skin tones
VARIANTS = "\ufe00-\ufe0f\U000e0000-\U000e01ef\U0001f3fb-\U0001f3ff"
# Lines over, under and through letters, Arabic's elongation, and frames such as a keycap
DECORATION = "\u0305\u0332-\u0337\u035f\u0640\u20d0-\u20ff"
SIGNS = "\u2120\u2122\u2139"  # such as ™, which would become the last letters of the word before
JOINERS = "\u200c\u200d"
SPELLED_WITH_JOINERS = "\u0600-\u0dff\u1000-\u109f\u1780-\u18af"  # Persian, Hindi and others
NOISE = f"[{INVISIBLE}{VARIANTS}{DECORATION}{SIGNS}{JOINERS}]"

# Patterns, which Python and the tokenizers library must read alike, and their replacements.
# Between the two stages, NFKD makes styled letters plain and parts accents from their letters.
AS_TYPED = {
    re.compile(f"{NOISE}(?<![{SPELLED_WITH_JOINERS}][{JOINERS}])"): "",
    re.compile("\u2018|\u2019|\xb4"): "'",
}
DECOMPOSED = {re.compile("\u0e4d\u0e32"): "\u0e33"}  # a Thai vowel, which NFKD cuts in two
# Lower-casing alone leaves a word with one of these apart from the same word in capitals.
DECOMPOSED_UNCASED = DECOMPOSED | {
    re.compile("\u0131|i\u0307|I\u0307"): "i",  # a capital I does not say whether it is Turkish
    re.compile("ß|ẞ"): "ss",
    re.compile("ς"): "\u03c3",
    re.compile("[\u0300-\u0345](?<=[\u0391-\u03c9].)[\u0300-\u0345]*"): "",  # Greek accents
}
# The range takes in emoji that are yet to be assigned. ▁ is how some tokenizers write a space.
SYMBOL = r"[\p{S}\x{1f000}-\x{1faff}&&[^\x00-\x7f▁]]"


def normalised(text: str, cased: bool = False) -> str:
    """For comparing texts: what `normalizer` and lower-casing give, but quicker."""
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
    """It goes before a tokenizer's own normalizer, which does any lower-casing."""
    before, after = (
        [normalizers.Replace(Regex(old.pattern), new) for old, new in stage.items()]
        for stage in (AS_TYPED, DECOMPOSED if cased else DECOMPOSED_UNCASED)
    )
    return normalizers.Sequence([*before, normalizers.NFKD(), *after, normalizers.NFC()])


def add_normalisation(backend: Tokenizer) -> None:
    """A cased tokenizer stays cased. Each symbol, such as an emoji, becomes a word of its own."""
    own = [backend.normalizer] if backend.normalizer else []
    cased = not own or "A" in own[0].normalize_str("A")
    backend.normalizer = normalizers.Sequence([normalizer(cased), *own])

    alone = SYMBOL
    if isinstance(backend.model, models.WordPiece):  # one unknown character would erase its word
        prefix = backend.model.continuing_subword_prefix
        known = sorted(token[-1] for token in backend.get_vocab() if token[:-1] == prefix)
        alone += rf"|[^\x00-\x7f{''.join(c for c in known if not c.isascii())}]"
    split = pre_tokenizers.Split(Regex(f" ?(?:{alone})"), "isolated")
    own = [backend.pre_tokenizer] if backend.pre_tokenizer else []
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, *own])
