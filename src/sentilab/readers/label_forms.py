"""This module detects whether a file's labels are classes, sets of labels or scores."""

import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from sentilab.config import DataConfig
from sentilab.config.schema import LABEL_SETS, SCORES
from sentilab.data.labels import label_key, parse_number, split_label_set
from sentilab.errors import SeveralLabels, UserError
from sentilab.readers.label_sets import items_in
from sentilab.readers.loading import read_main_splits, training_rows
from sentilab.readers.score_cells import are_scores, parse_score
from sentilab.utils.needs_setting import NeedsSetting

SEPARATORS = "|;#,+/&"  # These characters seldom occur within the name of a label.
MAX_OTHER_SEPARATORS = 20
# These may separate labels, but just as often they join the words of one label.
OTHER_SEPARATORS = re.compile(r" and |[\W_]+")


def detect_label_form(config: DataConfig) -> str | None:
    """Return the form of a data set's labels: LABEL_SETS, SCORES, or None for classes.

    Raise NeedsSetting if a label such as "a|b" seems to be several labels joined together, since
    only the user knows whether it is.
    """
    try:
        return _form_of_cells(config)
    except SeveralLabels:
        return _form_of_cells(replace(config, label_form=LABEL_SETS))


def _form_of_cells(config: DataConfig) -> str | None:
    """Return the form of the training rows' labels: LABEL_SETS, SCORES, or None for classes.

    Raise SeveralLabels if a cell lists several labels while `config.label_form` is not set. The
    caller then reads the labels again as sets.
    """
    try:
        cells = training_rows(read_main_splits(config)).labels
    except SeveralLabels:
        raise
    except UserError:  # Loading the data will report the error.
        return config.label_form
    if not config.label_form and any(len(items_in(cell) or []) > 1 for cell in set(cells)):
        raise SeveralLabels
    require_no_separator({name for cell in set(cells) for name in split_label_set(cell)})
    return config.label_form or (SCORES if are_scores(cells) else None)


def require_no_separator(labels: Collection[str], known: Collection[str] = ()) -> None:
    """Raise NeedsSetting if some labels seem to be several labels joined by a separator.

    `known` holds further labels, such as a trained model's, which may be the parts that are joined.
    """
    words = (label for label in labels if parse_score(label) is None)
    others = {mark for label in words for mark in OTHER_SEPARATORS.findall(label)}
    for separator in [*SEPARATORS, *sorted(others.difference(SEPARATORS))[:MAX_OTHER_SEPARATORS]]:
        if joined := _find_joined_labels(separator, labels, known):
            raise NeedsSetting(
                f"Some rows seem to have several labels, as in {min(joined)[:80]!r}.",
                "label_separator",
                f'"{separator}"',
                "or, if each is one class or score, task=classification or task=regression",
            )


def _find_joined_labels(
    separator: str, labels: Collection[str], known: Collection[str]
) -> list[str]:
    """Return the labels that seem to be several labels joined by `separator`.

    With one of SEPARATORS, a label counts if two of its parts also occur alone, or if its parts
    occur in more than one order. With any other separator, all its parts must occur alone.
    """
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
    """Return whether labels such as 3,5 are numbers with a decimal comma, and not pairs of labels.

    The evidence is a label that makes no sense as a set, such as 4,4 or -1,5 or 3,05. `parts` maps
    each label to the pieces between its commas.
    """
    if not all(math.isfinite(parse_number(label)) for label in parts):
        return False
    return any(
        whole == decimals or whole.startswith("-") or re.match(r"0\d", decimals)
        for whole, decimals in parts.values()
    )
