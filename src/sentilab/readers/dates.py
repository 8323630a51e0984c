"""This module converts a column of dates to numbers that sort its rows by time.

One order of day, month and year must fit the whole column. The order is never guessed from a single
cell.
"""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from sentilab.data.labels import is_number, parse_number
from sentilab.errors import UserError
from sentilab.utils.needs_setting import NeedsSetting
from sentilab.utils.text import shell_word

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
MONTH += r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
PART = re.compile(rf"\d+|(?<![a-z])(?:{MONTH})(?![a-z])")
TIME = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]\.?m\b\.?)?"
    r" ?\(?(?P<zone>[a-z]{1,4}\b)? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2}
ZONE_HOURS |= {"eet": 2, "eest": 3, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7}
ZONE_HOURS |= {"mdt": -6, "pst": -8, "pdt": -7, "aest": 10, "aedt": 11, "jst": 9, "kst": 9}
ORDERS = "ymd", "dmy", "mdy", "ym", "my"
# If a column has more distinct two-digit years than this, the 22 of Sep-22 may be a day.
MAX_SHORT_YEARS = 10


class DateCell(NamedTuple):
    """A DateCell holds a cell's date, split into parts, and its time of day."""

    parts: list[str]  # These are the date's numbers and its month's name, in the order written.
    seconds: float  # This is the time of day in UTC, as seconds after the date's midnight.


def read_times(
    cells: list[str], places: list[str], day_first: bool | None, time_format: str | None = None
) -> np.ndarray:
    """Return each cell's Unix time. A column of plain numbers, such as years, keeps its values.

    `places` names each cell's row for error messages. `day_first` says how to read an ambiguous
    date such as 03/04/2024. `time_format` is a `strptime` format, which replaces all guessing.
    """
    distinct, inverse = np.unique(np.array(cells, dtype=object), return_inverse=True)
    if time_format:
        times = np.array([_parse_with_format(cell, time_format) for cell in distinct])
    elif _are_plain_numbers(distinct.tolist()):
        times = np.array([*map(parse_number, distinct)])
    else:
        times = _parse_in_best_order([*map(_split_date, distinct)], distinct[-1], day_first)
    if len(unread := np.flatnonzero(np.isnan(by_row := times[inverse]))):
        place, cell = places[unread[0]], cells[unread[0]]
        raise UserError(
            f"data.time_column has {cell[:40]!r} in {place}, which is not a date in the column's "
            f"format. Rows like that: {len(unread):,}. Write every date in one format. If they "
            f"already share one, name it, as in data.time_format={shell_word('%d/%m/%Y %H:%M')}."
        )
    return by_row


def _parse_with_format(cell: str, time_format: str) -> float:
    """Return a cell's Unix time by a `strptime` format, or NaN. The default time zone is UTC."""
    try:
        moment = datetime.strptime(cell, time_format)
    except (ValueError, re.error):
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _are_plain_numbers(cells: list[str]) -> bool:
    """Return whether most cells are numbers that already sort in order of time.

    Dates such as 09.2022, 28092022, or 2022.9 beside 2022.10 look like numbers but sort wrongly.
    """
    numbers = [cell for cell in cells if is_number(cell)]
    dates = r"(0?[1-9]|1[0-2])[.,](19|20)\d\d|(19|20)\d\d[.,]([1-9]|1[0-2])|\d{3,4}(19|20)\d\d"
    are_dates = all(re.fullmatch(dates, cell) for cell in numbers)
    return len(numbers) > len(cells) / 2 and not are_dates


def _split_date(cell: str) -> DateCell:
    """Split a cell into the parts of its date and its time of day."""
    text, seconds = cell.lower(), 0.0
    if re.fullmatch(r"\d{7,8}", text):
        return DateCell([text[:-6], text[-6:-4], text[-4:]], 0.0)
    if time := TIME.search(text):
        hour, zone = int(time["hour"]), time["zone"] or ""
        if time["half"]:
            hour = hour % 12 + 12 * time["half"].startswith("p")
        ahead = int(time["hours"] or 0) + int(time["minutes"] or 0) / 60
        ahead = ZONE_HOURS.get(zone, 0) + (-ahead if time["sign"] == "-" else ahead)
        seconds = (
            3600 * (hour - ahead) + 60 * int(time["minute"]) + parse_number(time["second"] or "0")
        )
        month = zone if re.fullmatch(MONTH, zone) else ""
        text = f"{text[: time.start()]} {month} {text[time.end() :]}"
    return DateCell(PART.findall(text), seconds)


def _parse_in_best_order(cells: list[DateCell], example: str, day_first: bool | None) -> np.ndarray:
    """Return Unix times, using the order of day, month and year that fits the most cells.

    A cell that does not fit gets NaN. If the order is ambiguous, the error quotes `example`.
    """
    readings = {
        order: np.array([_midnight(cell.parts, order) + cell.seconds for cell in cells])
        for order in ORDERS
    }
    fitting = {order: int(np.isfinite(times).sum()) for order, times in readings.items()}
    best = [order for order in readings if fitting[order] == max(fitting.values())]
    if not fitting[best[0]]:
        return readings[best[0]]
    if "ymd" in best[:-1] or best == ["ym", "my"]:  # A two-digit year may come first or last.
        best = _orders_ending_in_year(cells, best, example)
    if day_first is not None and {"dmy", "mdy"} <= set(best):
        best = ["dmy" if day_first else "mdy"]
    if len(best) > 1:
        problem = f"A date such as {example} may start with its day or with its month."
        raise NeedsSetting(problem, "day_first", "true", "or false")
    years = {cell.parts[best[0].index("y")] for cell in cells if len(cell.parts) == 2}
    if len(best[0]) == 2 and sum(len(year) == 2 for year in years) > MAX_SHORT_YEARS:
        problem = f"The number in a date such as {example} may be a year or a day."
        raise NeedsSetting(problem, "time_format", "%b-%y", "with the codes of Python's strptime")
    return readings[best[0]]


def _orders_ending_in_year(cells: list[DateCell], orders: list[str], example: str) -> list[str]:
    """Drop the first of `orders`, which starts with the year, and return the other orders.

    An order is a string such as "ymd" or "dmy". A date such as 03/04/05 fits both, but usually ends
    with its year. Raise UserError if the last number takes more distinct values than the other
    numbers do, since it may then be the day.
    """
    complete = (cell.parts for cell in cells if len(cell.parts) == len(orders[0]))
    *others, last = (len(set(values)) for values in zip(*complete, strict=True))
    if last > max(others):
        raise UserError(
            f"A date such as {example} may start or end with its year. "
            "Save the years with four digits, or set data.time_format, as in %y-%m-%d."
        )
    return orders[1:]


def _midnight(parts: list[str], order: str) -> float:
    """Return the Unix time at which a date starts, or NaN if its parts do not fit `order`.

    A two-digit year lies between 1969 and 2068, as in POSIX.
    """
    if len(parts) != len(order):
        return np.nan
    named = dict(zip(order, parts, strict=True))
    year, month, day = named["y"], named["m"], named.get("d", "1")
    try:
        if len(year) not in (2, 4) or len(day) > 2:
            return np.nan
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        number = int(month) if month.isdecimal() else MONTHS.index(month[:3]) + 1
        return datetime(century + int(year), number, int(day), tzinfo=UTC).timestamp()
    except (ValueError, OverflowError):
        return np.nan
