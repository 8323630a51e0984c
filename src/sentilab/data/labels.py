"""When two labels are the same, and what to call them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from sentilab.data.tables.names import is_number

MAX_CLASSES = 1000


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


def combinations_among(labels: list[str]) -> list[str]:
    """Labels such as "price#quality" that join other labels, as multi-label exports write them."""
    parts = {label: re.findall(r"[^#|;,+/&\[\]'\"]+", label_key(label)) for label in labels}
    sets = {
        label: frozenset(filter(None, map(str.strip, joined))) for label, joined in parts.items()
    }
    alone = {part for joined in sets.values() if len(joined) == 1 for part in joined}
    orders = Counter(sets.values())
    return [
        label
        for label, joined in sets.items()
        if len(joined) > 1
        and not is_number(label)
        and (len(joined & alone) > 1 or orders[joined] > 1)
    ]


def are_sentiments(labels: list[str]) -> bool:
    """By name: 0 and 1 might as well mean ham and spam."""
    return set(map(label_key, labels)) in ({"negative", "positive"}, {"neg", "pos"})
