"""A column of scores is read as a whole, since one cell cannot show what its marks mean."""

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
IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
MANY_SCORES = 11  # With fewer different numbers, as with half stars, they are classes.
MOSTLY = 0.8


class Number(NamedTuple):
    sign: str
    digits: str  # They keep their marks for decimals and thousands.
    exponent: str
    unit: str


def parsed(cell: str) -> Number | None:
    """Return the parts of a number such as -1,234.5, 85% or "4.0 out of 5 stars", or None."""
    if not (found := NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))):
        return None
    unit = found["currency"] + (found["unit"] or "").casefold().removesuffix("s")
    digits = re.sub(r"[^\d.,]", "", found["digits"])
    return Number(found["sign"], digits, found["exponent"] or "", unit)


def is_placeholder(cell: str) -> bool:
    """Return whether a cell stands for a missing number, as a dash or #DIV/0! does."""
    return re.fullmatch(r"\W+|#[A-Z/0]+[!?]?|n\.?/?a\.?", cell, re.IGNORECASE) is not None


def are_scores(cells: list[str]) -> bool:
    """Return whether most cells are numbers with many values, and have decimals or a unit."""
    counts = Counter(cell for cell in cells if not is_placeholder(cell))
    numbers = {cell: number for cell in counts if (number := parsed(cell))}
    units: Counter[str] = Counter()
    for cell, number in numbers.items():
        units[number.unit] += counts[cell]
    [(unit, rows)] = units.most_common(1) or [("", 0)]
    usual = {number for number in numbers.values() if number.unit == unit}
    values = {_value(number, _last_mark(number.digits)) for number in usual}
    is_measured = unit or any(value % 1 for value in values if math.isfinite(value))
    return bool(is_measured) and len(values) >= MANY_SCORES and rows >= MOSTLY * counts.total()


def read_scores(cells: list[str], places: list[str]) -> list[str]:
    """Return each cell as a plain number. One that has none stays as it is, to be refused later."""
    numbers = {cell: number for cell in dict.fromkeys(cells) if (number := parsed(cell))}
    units = Counter(numbers[cell].unit for cell in cells if cell in numbers)
    if len(named := [unit for unit, _ in units.most_common() if unit]) > 1:
        odd = next(cell for cell, number in numbers.items() if number.unit == named[1])
        raise UserError(
            f"The score in {places[cells.index(odd)]} is {odd[:40]!r}, where others are in "
            f"{named[0]!r}. Give all the scores the same unit."
        )
    if named and units[named[0]] < MOSTLY * units.total():  # A few have a unit, such as 1.2k.
        numbers = {cell: number for cell, number in numbers.items() if not number.unit}
    mark = _decimal_mark({number.digits for number in numbers.values()})
    values = {cell: _value(n, mark or _last_mark(n.digits)) for cell, n in numbers.items()}
    return [
        repr(values[cell]) if math.isfinite(values.get(cell, math.nan)) else cell for cell in cells
    ]


def _decimal_mark(written: set[str]) -> str | None:
    """Return the mark for decimals if the other one parts thousands, and otherwise None."""
    for thousands, decimal in (",.", ".,"):
        marked = {digits for digits in written if thousands in digits}
        if not marked or not all(IN_THOUSANDS.fullmatch(d.partition(decimal)[0]) for d in marked):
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
    return "," if digits.rfind(",") > digits.rfind(".") else "."


def _value(number: Number, decimal: str) -> float:
    whole, _, decimals = number.digits.partition(decimal)
    if IN_THOUSANDS.fullmatch(whole):
        whole = re.sub("[.,]", "", whole)
    try:
        return float(f"{number.sign}{whole}.{decimals}{number.exponent}")
    except ValueError:
        return math.nan
