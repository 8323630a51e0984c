"""A column of dates becomes numbers that put its rows in order.

One order of day, month and year must fit the whole column. No cell is guessed at by itself.
"""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from sentilab.data.labels import is_number, number_in
from sentilab.errors import NeedsSetting, UserError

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
MOST_SHORT_YEARS = 10  # With more values than this, the 22 of Sep-22 may as well be a day.


class Cell(NamedTuple):
    parts: list[str]  # These are the numbers and the month's name in its date, as they stand.
    seconds: float  # This is its time of day, in UTC.


def read_times(
    cells: list[str], places: list[str], day_first: bool | None, time_format: str | None = None
) -> np.ndarray:
    """Return each cell's time. Plain numbers, such as years or Unix times, stand for themselves."""
    distinct, written_as = np.unique(np.array(cells, dtype=object), return_inverse=True)
    if time_format:
        times = np.array([_by_format(cell, time_format) for cell in distinct])
    elif _are_plain_numbers(distinct.tolist()):
        times = np.array([*map(number_in, distinct)])
    else:
        times = _by_one_order([*map(_taken_apart, distinct)], distinct[-1], day_first)
    if len(unread := np.flatnonzero(np.isnan(by_row := times[written_as]))):
        place, cell = places[unread[0]], cells[unread[0]]
        raise UserError(
            f"data.time_column has {cell[:40]!r} in {place}, which is no date in the column's "
            f"format. Rows like that: {len(unread):,}. Write every date in one format. If they "
            "are, name it, as in data.time_format='%d/%m/%Y %H:%M'."
        )
    return by_row


def _by_format(cell: str, time_format: str) -> float:
    try:
        moment = datetime.strptime(cell, time_format)
    except (ValueError, re.error):
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _are_plain_numbers(cells: list[str]) -> bool:
    """09.2022, 2022.9 beside 2022.10, and 28092022 look like numbers, but do not sort as such."""
    numbers = [cell for cell in cells if is_number(cell)]
    dates = r"(0?[1-9]|1[0-2])[.,](19|20)\d\d|(19|20)\d\d[.,]([1-9]|1[0-2])|\d{3,4}(19|20)\d\d"
    are_dates = all(re.fullmatch(dates, cell) for cell in numbers)
    return len(numbers) > len(cells) / 2 and not are_dates


def _taken_apart(cell: str) -> Cell:
    text, seconds = cell.lower(), 0.0
    if re.fullmatch(r"\d{7,8}", text):
        return Cell([text[:-6], text[-6:-4], text[-4:]], 0.0)
    if time := TIME.search(text):
        hour, zone = int(time["hour"]), time["zone"] or ""
        if time["half"]:
            hour = hour % 12 + 12 * time["half"].startswith("p")
        ahead = int(time["hours"] or 0) + int(time["minutes"] or 0) / 60
        ahead = ZONE_HOURS.get(zone, 0) + (-ahead if time["sign"] == "-" else ahead)
        seconds = (
            3600 * (hour - ahead) + 60 * int(time["minute"]) + number_in(time["second"] or "0")
        )
        month = zone if re.fullmatch(MONTH, zone) else ""
        text = f"{text[: time.start()]} {month} {text[time.end() :]}"
    return Cell(PART.findall(text), seconds)


def _by_one_order(cells: list[Cell], example: str, day_first: bool | None) -> np.ndarray:
    """Return the times by the order that fits the most cells, with NaN for any that it does not."""
    readings = {
        order: np.array([_midnight(cell.parts, order) + cell.seconds for cell in cells])
        for order in ORDERS
    }
    fitting = {order: int(np.isfinite(times).sum()) for order, times in readings.items()}
    best = [order for order in readings if fitting[order] == max(fitting.values())]
    if not fitting[best[0]]:
        return readings[best[0]]
    if "ymd" in best[:-1] or best == ["ym", "my"]:  # Years of two digits may stand at either end.
        best = _by_short_years(cells, best, example)
    if day_first is not None and {"dmy", "mdy"} <= set(best):
        best = ["dmy" if day_first else "mdy"]
    if len(best) > 1:
        problem = f"A date such as {example} may start with its day or with its month."
        raise NeedsSetting(problem, "day_first", "true", "or false")
    years = {cell.parts[best[0].index("y")] for cell in cells if len(cell.parts) == 2}
    if len(best[0]) == 2 and sum(len(year) == 2 for year in years) > MOST_SHORT_YEARS:
        problem = f"The number in a date such as {example} may be a year or a day."
        raise NeedsSetting(problem, "time_format", "%b-%y", "with the codes of Python's strptime")
    return readings[best[0]]


def _by_short_years(cells: list[Cell], orders: list[str], example: str) -> list[str]:
    """Return the orders that end with the year, as dates such as 03/04/05 usually do.

    If the last number varies more than the others, it may be the day, and the column is refused.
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
    """Return the date's Unix time, or NaN. Two digits are a year from 1969 to 2068, as in POSIX."""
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
