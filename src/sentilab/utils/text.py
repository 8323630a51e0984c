"""This module counts the words of a user's text, and formats text for safe display.

A terminal, a shell and Markdown each take some characters as commands, so those are escaped.
"""

import re
import shlex
import sys
from collections.abc import Sequence

# This matches control characters other than tab and line feed, overrides of the writing direction,
# and surrogates.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# These scripts put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese.
UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f\U00020000-\U0003ffff"
# A word is one character of such a script, or a run without whitespace or ASCII punctuation.
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}!-/:-@\[-`{{-~]+")


def count_words(text: str) -> int:
    """Return the number of words in a text. In a script without spaces, each character is one."""
    return len(text.split() if text.isascii() else WORD.findall(text))


def make_printable(text: str, limit: int = 200) -> str:
    """Return a text on one line, cut to `limit` characters, with control characters escaped."""
    shown = escape_controls(re.sub(r"\s", " ", text[:limit]))
    return shown if len(text) <= limit else shown[:-3] + "..."


def escape_controls(text: str) -> str:
    r"""Return a text with each control character spelled out, as in \x1b.

    Line feeds and tabs are kept.
    """
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def format_count(count: int, noun: str) -> str:
    """Return a count with its singular or plural noun, as in "1 row" or "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(names: Sequence[str], most: int = 5) -> str:
    """Join up to `most` names with commas, and count any others, as in "a, b and 3 more"."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def escape_markdown(text: str) -> str:
    """Return a text on one line, cut to 1,000 characters, with Markdown's syntax escaped."""
    return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", make_printable(text, 1000))


def shell_word(text: str) -> str:
    """Return a text as one argument for a POSIX shell, or for cmd.exe on Windows.

    Every printed command is quoted by this function. A text with an apostrophe gets double quotes
    if they are safe, since they are easier to read.
    """
    if sys.platform == "win32":
        # Even within quotes, cmd.exe expands %NAME%. A caret prevents that, but only outside them.
        return "^%".join(map(_quote_for_cmd, text.split("%"))) or '""'
    return f'"{text}"' if "'" in text and not re.search(r'["$`\\!]', text) else shlex.quote(text)


def _quote_for_cmd(text: str) -> str:
    """Quote a text so that cmd.exe passes it on unchanged. The text must have no percent sign."""
    if re.fullmatch(r"[\w@+=:,./\\-]*", text, re.ASCII):
        return text
    # Backslashes before a quote are doubled. So is a quote, because cmd.exe does not know \".
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", text).replace('"', '""') + '"'


def format_full_table(rows: Sequence[Sequence[object]]) -> str:
    """Return the rows as a table for a terminal, without cutting any cell."""
    return format_table(rows, sys.maxsize)


def format_table(rows: Sequence[Sequence[object]], longest: int = 80) -> str:
    """Return the rows as a table for a terminal, with each cell cut to `longest` characters."""
    from tqdm.utils import disp_len

    cells = [[make_printable(str(cell), longest) for cell in row] for row in rows]
    widths = [max(map(disp_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - disp_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    )
