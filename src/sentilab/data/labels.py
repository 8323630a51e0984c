"""When two labels are the same, and what to call them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

MAX_CLASSES = 1000
JOINER = "|"  # between a row's labels, where we write them
# Between a row's labels as they are read, since no name holds it. Alone, it means no label.
DIVIDER = "\0"


def is_number(text: str) -> bool:
    return re.fullmatch(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?", text.strip()) is not None


def tidy(label: str) -> str:
    """Spacing made even, and 1.0 or +1 written as 1. "007" stays as it is."""
    label = " ".join(unicodedata.normalize("NFKC", label).split())
    label = label.removeprefix("__label__") or label  # as fastText marks it
    whole = re.fullmatch(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:\.0+|,00?)?", label)
    return str(int(whole[1])) if whole else label


def label_key(label: str) -> str:
    return tidy(label).casefold()


def class_names(labels: Iterable[str]) -> dict[str, str]:
    """Each class's key and its most common spelling, in the order of the classes."""
    spellings: Counter[str] = Counter()
    for label, count in Counter(labels).items():
        spellings[tidy(label)] += count
    names: dict[str, str] = {}
    for spelling in sorted(spellings, key=lambda s: (-spellings[s], s.swapcase())):
        names.setdefault(spelling.casefold(), spelling)
    if all(map(is_number, names)):
        return {key: names[key] for key in sorted(names, key=lambda k: float(k.replace(",", ".")))}
    return dict(sorted(names.items()))


def as_set(names: Iterable[str]) -> str:
    return DIVIDER.join(filter(None, names)) or DIVIDER


def names_in_set(cell: str) -> list[str]:
    return [name for name in cell.split(DIVIDER) if name]


def number_in(cell: str) -> float:
    """Return the plain number in a cell, or NaN. A comma may mark the decimals."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def ordered_values(labels: list[str]) -> list[int] | None:
    """Three or more classes that are all whole numbers, such as stars, have an order."""
    if len(labels) > 2 and all(re.fullmatch(r"-?(0|[1-9][0-9]{0,8})", label) for label in labels):
        return [int(label) for label in labels]
    return None


def are_sentiments(labels: list[str]) -> bool:
    """By name: 0 and 1 might as well mean ham and spam."""
    return set(map(label_key, labels)) in ({"negative", "positive"}, {"neg", "pos"})
