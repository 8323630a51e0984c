"""One spelling for a text, however it was typed."""

import unicodedata


def normalised(text: str) -> str:
    """For comparing texts: as an uncased tokenizer reads it."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).casefold()
