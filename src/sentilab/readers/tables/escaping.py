"""This module escapes cells that a spreadsheet would run as formulas (CSV injection).

Such a cell is written with an apostrophe in front. The apostrophe is removed again when the file is
read.
"""

import re

FORMULA_SIGNS = "=", "+", "-", "@"
# Bare signs, and signed numbers such as -5%, compute nothing and need no escape.
HARMLESS = re.compile(r"[-+]+|[-+][$€£]?\d[\d.,]*([eE][-+]?\d+)? ?[%$€£]?")


def escape_formula(text: str) -> str:
    """Return the text, with an apostrophe in front if a spreadsheet would take it for a formula."""
    return f"'{text}" if _is_risky(text) else text


def unescape_formula(text: str) -> str:
    """Return the text without the apostrophe that escapes a formula, if it has one."""
    return text[1:] if _is_escaped(text) else text


def is_escaped_column(column: list[str]) -> bool:
    """Return whether a column was written with its formulas escaped by apostrophes.

    The column must have an escaped cell, and no formula that lacks its apostrophe. A cell that also
    ends in an apostrophe is no evidence, since it may just be a quotation.
    """
    has_one = any(_is_escaped(text) and not text.endswith("'") for text in column)
    return has_one and not any(map(_is_risky, column))


def _is_risky(text: str) -> bool:
    return text.lstrip().startswith(FORMULA_SIGNS) and not HARMLESS.fullmatch(text.strip())


def _is_escaped(text: str) -> bool:
    return text.startswith("'") and text[1:].lstrip().startswith(FORMULA_SIGNS)
