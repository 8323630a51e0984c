"""This module writes a table in LaTeX, with the horizontal rules of the booktabs package."""

import re
from collections.abc import Sequence
from typing import Any

from sentilab.utils.text import make_printable

ESCAPES = str.maketrans(
    {sign: rf"\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "*": "{*}"}  # After a line break, LaTeX would read these two as its options.
)
NUMBER = r"[+-]?[\d,]*\.?\d+(?:e[+-]?\d+)?%?"
NUMERIC_CELL = re.compile(rf"(?:loss )?{NUMBER}(?: (?:±|to|\+|of|in) {NUMBER})?(?: folds)?|none|")


def as_latex(rows: Sequence[Sequence[Any]]) -> str:
    """Return a tabular whose first row is its header. Columns of numbers are aligned right."""
    header, *body = ([make_printable(str(cell), 1000) for cell in row] for row in rows)
    columns = [[row[number] for row in body] for number in range(len(header))]
    are_numeric = [all(map(NUMERIC_CELL.fullmatch, column)) for column in columns]
    written = (
        _aligned_numbers(column) if is_numeric else [cell.translate(ESCAPES) for cell in column]
        for column, is_numeric in zip(columns, are_numeric, strict=True)
    )
    alignment = "".join("r" if is_numeric else "l" for is_numeric in are_numeric)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(cell.translate(ESCAPES) for cell in header) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in zip(*written, strict=True)),
            r"\bottomrule",
            r"\end{tabular}",
        ]
    )


def _aligned_numbers(column: list[str]) -> list[str]:
    """Write a column's cells so that their means line up, even where only some have a ± part."""
    spreads = [cell.partition(" ± ")[2] for cell in column]
    widest, cells = max(spreads, key=len, default=""), []
    for cell, spread in zip(column, spreads, strict=True):
        if spread:
            cell = cell.translate(ESCAPES).removesuffix(spread)
            cell += r"\phantom{0}" * (len(widest) - len(spread)) + spread
        else:
            cell = cell.translate(ESCAPES) + (rf"\phantom{{ $\pm$ {widest}}}" if widest else "")
        cells.append(re.sub(r"(?<!e)-(?=\d)", "$-$", cell))  # A hyphen is too short for a minus.
    return cells
