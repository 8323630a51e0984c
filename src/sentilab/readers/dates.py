"""Dates and times as people save them, as numbers that put them in order."""

import re
import warnings

import numpy as np

from sentilab.errors import NeedsSetting, UserError

DAY_AND_MONTH = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/., ]+(\d{4}|\d{2})(?![\d:])")
YEAR_MONTH_DAY = re.compile(r"(\d{4})\s*[.年년]\s*(\d{1,2})\s*[.月월]\s*(\d{1,2})\s*[.日일]?")


def read_times(cells: list[str], places: list[str], day_first: bool | None) -> np.ndarray:
    """Numbers, such as years or Unix times, stand for themselves. A time without a zone is UTC."""
    import pandas as pd

    distinct, written_as = np.unique(np.array(cells, dtype=object), return_inverse=True)
    times = pd.to_numeric(pd.Series(distinct), errors="coerce")
    if times.isna().mean() >= 0.5:
        day_first = _starts_with_the_day(distinct.tolist()) if day_first is None else day_first
        year_first = pd.Series([_year_first(cell, day_first) for cell in distinct])
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(year_first, format="mixed", utc=True, errors="coerce")
        times = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    by_row = times.to_numpy(dtype=float)[written_as]
    if len(unread := np.flatnonzero(np.isnan(by_row))):
        place, cell = places[unread[0]], cells[unread[0]]
        raise UserError(
            f"data.time_column has {cell[:40]!r} in {place}, which is no date. Rows like that: "
            f"{len(unread):,}. Give each row a date, as in 2024-03-31."
        )
    return by_row


def _starts_with_the_day(cells: list[str]) -> bool:
    """Of dates such as 03/04/2024. A number above 12 can only be a day."""
    if not (found := [match for cell in cells if (match := DAY_AND_MONTH.match(cell))]):
        return False
    first, second, last = np.array([match.groups() for match in found], dtype=int).T
    if last.max() <= 31 and len(set(last)) > max(len(set(first)), len(set(second))):
        raise UserError(
            f"A date such as {found[0][0]} may start or end with its year. "
            "Save the years with four digits."
        )
    if (first.max() > 12) == (second.max() > 12):
        problem = f"A date such as {found[0][0]} may start with its day or with its month."
        raise NeedsSetting(problem, "day_first", "true", "or false")
    return bool(first.max() > 12)


def _year_first(cell: str, day_first: bool) -> str:
    """So that pandas need not guess. Two digits mean a year from 1969 to 2068, as in POSIX."""
    if found := DAY_AND_MONTH.match(cell):
        first, second, year = map(int, found.groups())
        day, month = (first, second) if day_first else (second, first)
        if year < 100:
            year += 1900 if year >= 69 else 2000
        return f"{year}-{month:02}-{day:02}{cell[found.end() :]}" if month <= 12 else ""
    return YEAR_MONTH_DAY.sub(r"\1-\2-\3 ", cell).strip()
