"""A cell that a spreadsheet would run as a formula is written with an apostrophe in front.

The apostrophe is taken off again when such a file is read.
"""

import re

FORMULA_SIGNS = "=", "+", "-", "@"
# Signs alone, and a number with a unit such as -5%, compute nothing.
HARMLESS = re.compile(r"[-+]+|[-+][$€£]?\d[\d.,]*([eE][-+]?\d+)? ?[%$€£]?")


def spreadsheet_safe(text: str) -> str:
    """Return the text, with an apostrophe in front if a spreadsheet would take it for a formula."""
    return f"'{text}" if _is_risky(text) else text


def unescaped(text: str) -> str:
    return text[1:] if _is_escaped(text) else text


def were_escaped(column: list[str]) -> bool:
    """Return whether a column's cells show that `spreadsheet_safe` wrote them.

    They do not if any formula lacks its apostrophe. A cell that also ends in an apostrophe is no
    evidence, since it may just be a quotation.
    """
    has_one = any(_is_escaped(text) and not text.endswith("'") for text in column)
    return has_one and not any(map(_is_risky, column))


def _is_risky(text: str) -> bool:
    return text.lstrip().startswith(FORMULA_SIGNS) and not HARMLESS.fullmatch(text.strip())


def _is_escaped(text: str) -> bool:
    return text.startswith("'") and text[1:].lstrip().startswith(FORMULA_SIGNS)
