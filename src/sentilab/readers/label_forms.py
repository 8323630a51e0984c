"""Whether a file's labels are classes, sets of labels or scores."""

import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from sentilab.config import DataConfig
from sentilab.config.schema import LABEL_SETS, SCORES
from sentilab.data.labels import label_key, names_in_set, number_in
from sentilab.errors import NeedsSetting, SeveralLabels, UserError
from sentilab.readers.label_sets import items_in
from sentilab.readers.loading import read_splits, training_rows
from sentilab.readers.score_cells import are_scores, parsed

SEPARATORS = "|;#,+/&"  # These seldom stand within a name.
MOST_TRIED = 20
OTHER_SEPARATORS = re.compile(r" and |[\W_]+")  # These as often join the words of one name.


def form_in(config: DataConfig) -> str | None:
    """Return the form of a file's labels, where None is classes.

    Labels that seem to be joined are refused, since only the user knows whether they are.
    """
    try:
        return _form_of_cells(config)
    except SeveralLabels:
        return _form_of_cells(replace(config, label_form=LABEL_SETS))


def _form_of_cells(config: DataConfig) -> str | None:
    try:
        cells = training_rows(read_splits(config.path, config, config.subset)).labels
    except SeveralLabels:
        raise
    except UserError:  # Loading the data will name the fault.
        return config.label_form
    if not config.label_form and any(len(items_in(cell) or []) > 1 for cell in set(cells)):
        raise SeveralLabels
    require_no_separator({name for cell in set(cells) for name in names_in_set(cell)})
    return config.label_form or (SCORES if are_scores(cells) else None)


def require_no_separator(labels: Collection[str], known: Collection[str] = ()) -> None:
    """`known` are more labels, which may be parts of these."""
    words = (label for label in labels if parsed(label) is None)
    others = {mark for label in words for mark in OTHER_SEPARATORS.findall(label)}
    for separator in [*SEPARATORS, *sorted(others.difference(SEPARATORS))[:MOST_TRIED]]:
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
        if separator not in list(SEPARATORS):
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
