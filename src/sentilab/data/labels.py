"""This module decides when two labels are the same, and which spelling names a class."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

MAX_CLASSES = 1000
JOINER = "|"  # This separates a row's labels in output for the user.
# This separates a row's labels internally, since no name contains it. A cell that holds only the
# divider is a row without any label.
DIVIDER = "\0"


def is_number(text: str) -> bool:
    """Return whether a text is a plain number, such as "3", "-0,5" or "1e6"."""
    return re.fullmatch(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?", text.strip()) is not None


def tidy(label: str) -> str:
    """Return a label in a standard spelling, with NFKC characters and single spaces.

    Whole numbers are simplified, so "1.0" and "+1" become "1". A code such as "007" is unchanged.
    """
    label = " ".join(unicodedata.normalize("NFKC", label).split())
    # fastText files put this prefix before a label.
    label = label.removeprefix("__label__") or label
    whole = re.fullmatch(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:\.0+|,00?)?", label)
    return str(int(whole[1])) if whole else label


def label_key(label: str) -> str:
    """Return a key that is equal for all spellings of a label, such as "Spam" and " spam"."""
    return tidy(label).casefold()


def class_names(labels: Iterable[str]) -> dict[str, str]:
    """Return a dictionary from each class's key to its most common spelling.

    The classes are in numerical order if all are numbers, and otherwise in alphabetical order.
    """
    spellings: Counter[str] = Counter()
    for label, count in Counter(labels).items():
        spellings[tidy(label)] += count
    names: dict[str, str] = {}
    for spelling in sorted(spellings, key=lambda s: (-spellings[s], s.swapcase())):
        names.setdefault(spelling.casefold(), spelling)
    if all(map(is_number, names)):
        return {key: names[key] for key in sorted(names, key=lambda k: float(k.replace(",", ".")))}
    return dict(sorted(names.items()))


def join_label_set(names: Iterable[str]) -> str:
    """Join the names of a row's labels into one cell, with DIVIDER between them."""
    return DIVIDER.join(filter(None, names)) or DIVIDER


def split_label_set(cell: str) -> list[str]:
    """Return the names of the labels in a cell that has DIVIDER between them."""
    return [name for name in cell.split(DIVIDER) if name]


def parse_number(cell: str) -> float:
    """Return the plain number in a cell, or NaN. A comma may mark the decimals."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def ordered_values(labels: list[str], order: Sequence[str] = ()) -> list[int] | None:
    """Return the classes as integers if they are ordinal, like star ratings, or else None.

    Classes count as ordinal if `order` lists them all, or if they are three or more whole numbers.
    """
    ranks = {label_key(name): rank for rank, name in enumerate(order)}
    if ranks.keys() >= set(map(label_key, labels)):
        return [ranks[label_key(label)] for label in labels]
    if len(labels) > 2 and all(re.fullmatch(r"-?(0|[1-9][0-9]{0,8})", label) for label in labels):
        return [int(label) for label in labels]
    return None


def are_sentiments(labels: list[str]) -> bool:
    """Return whether the classes are called negative and positive, or neg and pos.

    The labels 0 and 1 do not count, since they could as well mean ham and spam.
    """
    return set(map(label_key, labels)) in ({"negative", "positive"}, {"neg", "pos"})
