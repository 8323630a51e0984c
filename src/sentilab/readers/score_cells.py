"""This module parses a column of scores, which may have units and thousands separators.

The column is parsed as a whole, since one cell cannot show whether the comma in 1,234 marks
thousands or decimals.
"""

import math
import re
from collections import Counter
from typing import NamedTuple

from sentilab.errors import UserError

CURRENCY = "$€£¥₩₹"
NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?P<currency>[{CURRENCY}]?) ?"
    r"(?P<digits>(?:\d{1,3}(?:[ '\u00a0\u202f]\d{3})+|\d+|(?=[.,]\d))(?:[.,]\d*)*)"
    r"(?P<exponent>[eE][-+]?\d+)?"
    rf"\s*(?P<unit>[%{CURRENCY}]|/ ?\d+|[^\W\d].*)?"
)
GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
MIN_DISTINCT_SCORES = 11  # Fewer distinct values, such as half stars, are treated as classes.
# A unit counts as the column's unit if at least this share of the cells have it.
MIN_UNIT_SHARE = 0.8


class Number(NamedTuple):
    """A Number holds the parts of a number as a cell spells them."""

    sign: str
    digits: str  # The digits include any decimal mark and thousands separators.
    exponent: str
    unit: str


def parse_score(cell: str) -> Number | None:
    """Return the parts of a number such as -1,234.5, 85% or "4.0 out of 5 stars", or None."""
    if not (found := NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))):
        return None
    unit = found["currency"] + (found["unit"] or "").casefold().removesuffix("s")
    digits = re.sub(r"[^\d.,]", "", found["digits"])
    return Number(found["sign"], digits, found["exponent"] or "", unit)


def is_placeholder(cell: str) -> bool:
    """Return whether a cell marks a missing number, as a dash or #DIV/0! does."""
    return re.fullmatch(r"\W+|#[A-Z/0]+[!?]?|n\.?/?a\.?", cell, re.IGNORECASE) is not None


def are_scores(cells: list[str]) -> bool:
    """Return whether a label column holds scores rather than classes.

    Most cells must be numbers in the same unit. The numbers must take many distinct values, and
    must have decimals or a unit.
    """
    counts = Counter(cell for cell in cells if not is_placeholder(cell))
    numbers = {cell: number for cell in counts if (number := parse_score(cell))}
    units: Counter[str] = Counter()
    for cell, number in numbers.items():
        units[number.unit] += counts[cell]
    [(unit, rows)] = units.most_common(1) or [("", 0)]
    usual = {number for number in numbers.values() if number.unit == unit}
    values = {_value(number, _last_mark(number.digits)) for number in usual}
    is_measured = unit or any(value % 1 for value in values if math.isfinite(value))
    return (
        bool(is_measured)
        and len(values) >= MIN_DISTINCT_SCORES
        and rows >= MIN_UNIT_SHARE * counts.total()
    )


def read_scores(cells: list[str], places: list[str]) -> list[str]:
    """Return each cell rewritten as a plain number, such as "1234.5" for "$1,234.50".

    A cell that is not a number is returned unchanged, and is refused later. `places` names each
    cell's row for error messages.
    """
    numbers = {cell: number for cell in dict.fromkeys(cells) if (number := parse_score(cell))}
    units = Counter(numbers[cell].unit for cell in cells if cell in numbers)
    if len(named := [unit for unit, _ in units.most_common() if unit]) > 1:
        odd = next(cell for cell, number in numbers.items() if number.unit == named[1])
        raise UserError(
            f"The score in {places[cells.index(odd)]} is {odd[:40]!r}, where others are in "
            f"{named[0]!r}. Give all the scores the same unit."
        )
    # A rare unit, such as the k of 1.2k, may change the value, so those cells stay unparsed.
    if named and units[named[0]] < MIN_UNIT_SHARE * units.total():
        numbers = {cell: number for cell, number in numbers.items() if not number.unit}
    mark = _decimal_mark({number.digits for number in numbers.values()})
    values = {cell: _value(n, mark or _last_mark(n.digits)) for cell, n in numbers.items()}
    return [
        repr(values[cell]) if math.isfinite(values.get(cell, math.nan)) else cell for cell in cells
    ]


def _decimal_mark(written: set[str]) -> str | None:
    """Return a column's decimal mark if the column uses thousands separators, or else None.

    `written` holds the digits of each number. Raise UserError if a comma could be either mark.
    """
    for thousands, decimal in (",.", ".,"):
        marked = {digits for digits in written if thousands in digits}
        if not marked or not all(GROUPED_DIGITS.fullmatch(d.partition(decimal)[0]) for d in marked):
            continue
        wholes = [int(whole) for d in written - marked if (whole := d.partition(decimal)[0])]
        has_both = any(decimal in digits or digits.count(thousands) > 1 for digits in marked)
        if has_both or 100 <= max(wholes, default=0) < 1000:
            return decimal
        if thousands == ",":
            raise UserError(
                f"The comma in a score such as {min(marked)} may mark thousands or decimals. "
                "Save the scores with a decimal point, and no mark for thousands."
            )
    return None


def _last_mark(digits: str) -> str:
    """Return the last comma or point in the digits, or a point if they have neither."""
    return "," if digits.rfind(",") > digits.rfind(".") else "."


def _value(number: Number, decimal: str) -> float:
    """Return a number's value, given its decimal mark, or NaN if its digits are malformed."""
    whole, _, decimals = number.digits.partition(decimal)
    if GROUPED_DIGITS.fullmatch(whole):
        whole = re.sub("[.,]", "", whole)
    try:
        return float(f"{number.sign}{whole}.{decimals}{number.exponent}")
    except ValueError:
        return math.nan
