"""Showing a user's text where some characters would be taken as commands."""

import re
from collections.abc import Sequence


def printable(text: str, limit: int = 200) -> str:
    """On one line, without the escape codes that a terminal would obey."""
    shown = "".join(c if c.isprintable() else " " for c in text[:limit])
    return shown if len(text) <= limit else shown[:-3] + "..."


def without_controls(text: str) -> str:
    """All of it, with its line breaks and tabs, but without escape codes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)


def escaped(text: str) -> str:
    """For Markdown."""
    return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", printable(text, 1000))


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """As a table for a terminal."""
    from tqdm.utils import disp_len

    cells = [[printable(str(cell), 80) for cell in row] for row in rows]
    widths = [max(map(disp_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - disp_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    )
