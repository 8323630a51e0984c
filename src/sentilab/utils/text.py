"""A user's text: its words, and showing it where some characters would be taken as commands."""

import re
import shlex
import sys
from collections.abc import Sequence

# Control characters but for tab and line feed, overrides of the writing direction, and surrogates.
COMMANDS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Scripts without spaces: Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f\U00020000-\U0003ffff"
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}!-/:-@\[-`{{-~]+")  # less ASCII's punctuation


def count_words(text: str) -> int:
    """In a script without spaces, each character counts."""
    return len(text.split() if text.isascii() else WORD.findall(text))


def printable(text: str, limit: int = 200) -> str:
    """On one line, with nothing that a terminal would obey."""
    shown = without_controls(re.sub(r"\s", " ", text[:limit]))
    return shown if len(text) <= limit else shown[:-3] + "..."


def without_controls(text: str) -> str:
    r"""All of it, with its line breaks and tabs. An escape code is spelled out, as in \x1b."""
    return COMMANDS.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def escaped(text: str) -> str:
    """For Markdown."""
    return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", printable(text, 1000))


def shell_word(text: str) -> str:
    """Quoted as a person would: in double quotes if it holds an apostrophe, and they are safe."""
    return f'"{text}"' if "'" in text and not re.search(r'["$`\\!]', text) else shlex.quote(text)


def aligned_in_full(rows: Sequence[Sequence[object]]) -> str:
    """Return the rows as a table for a terminal, without cutting any cell."""
    return aligned(rows, sys.maxsize)


def aligned(rows: Sequence[Sequence[object]], longest: int = 80) -> str:
    """Return the rows as a table for a terminal, with each cell cut to `longest` characters."""
    from tqdm.utils import disp_len

    cells = [[printable(str(cell), longest) for cell in row] for row in rows]
    widths = [max(map(disp_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - disp_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    )
