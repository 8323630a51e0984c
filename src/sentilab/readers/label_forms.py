"""Whether a file's labels are classes, sets of labels or scores."""

import math
import re
from collections import Counter
from collections.abc import Collection

from sentilab.config import DataConfig
from sentilab.config.schema import LABEL_SETS, SCORES
from sentilab.data.labels import label_key, names_in_set, number_in, written_list
from sentilab.errors import NeedsSetting, SeveralLabels, UserError
from sentilab.readers.loading import read_splits, training_rows

SEPARATORS = "|;#,+/& "
MANY_SCORES = 11  # different ones. Fewer, such as half stars, are classes


def form_in(config: DataConfig) -> str | None:
    """None is classes. Labels that seem to be joined are refused, since only the user knows."""
    if config.label_separator:
        return LABEL_SETS
    try:
        labels = set(training_rows(read_splits(config.path, config, config.subset)).labels)
    except SeveralLabels:
        return LABEL_SETS
    except UserError:  # loading the data will name the fault
        return None
    if any(len(written_list(label) or []) > 1 for label in labels):
        return LABEL_SETS
    require_no_separator({name for label in labels for name in names_in_set(label)})
    numbers = {number_in(label) for label in labels}
    are_real = all(map(math.isfinite, numbers)) and any(number % 1 for number in numbers)
    return SCORES if are_real and len(numbers) >= MANY_SCORES else None


def require_no_separator(labels: Collection[str], known: Collection[str] = ()) -> None:
    """`known` are more labels, which may be parts of these."""
    for separator in SEPARATORS:
        if joined := _joined_by(separator, labels, known):
            raise NeedsSetting(
                f"Some rows seem to have several labels, as in {min(joined)[:80]!r}.",
                "label_separator",
                f'"{separator}"',
                "or, if each is one class or score, task=classification or task=regression",
            )


def _joined_by(separator: str, labels: Collection[str], known: Collection[str]) -> list[str]:
    """Those made of labels that also stand alone, or that come in more than one order."""
    alone = {label_key(label) for label in (*labels, *known)}
    parts = {key: [*map(label_key, key.split(separator))] for key in alone if separator in key}
    if separator == "," and _are_decimals(parts):
        return []
    orders = Counter(frozenset(names) for names in {tuple(names) for names in parts.values()})

    def is_joined(names: list[str]) -> bool:
        if separator == " ":  # as often, it is between the words of one name
            return len(set(names)) > 1 and alone.issuperset(names)
        return len(alone.intersection(names)) > 1 or orders[frozenset(names)] > 1

    return [label for label in labels if is_joined(parts.get(label_key(label), []))]


def _are_decimals(parts: dict[str, list[str]]) -> bool:
    """3,5 may be two labels. But a set has no label twice, as 4,4 would, and no negative ones."""
    if not all(math.isfinite(number_in(label)) for label in parts):
        return False
    return any(
        whole == decimals or whole.startswith("-") or re.match(r"0\d", decimals)
        for whole, decimals in parts.values()
    )
