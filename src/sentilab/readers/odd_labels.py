"""This module finds cells of a label column that are stray headers or missing-value markers."""

from collections import Counter
from itertools import takewhile

from sentilab.config.schema import SCORES
from sentilab.data.labels import is_number
from sentilab.readers.score_cells import is_placeholder
from sentilab.readers.selection import Selection
from sentilab.readers.tables.missing import missing_markers
from sentilab.readers.tables.names import KNOWN_NAMES, name_key
from sentilab.readers.tables.table import format_of

MAX_HEADER_ROWS = 3
# In a Qualtrics survey export, each cell of the last header row starts with this text.
QUALTRICS_HEADER = '{"ImportId"'


def missing_labels(labels: list[str], known: frozenset[str], chosen: Selection) -> set[str]:
    """Return the values of a label column that mark a missing label, such as NA or a dash.

    `known` holds the classes of the training file, which never count as missing.
    """
    written = set(labels) | known
    placeholders = set(filter(is_placeholder, written))
    others = written - placeholders
    form = chosen.options.label_form
    are_numbers = form is None and len(others) > 1 and all(map(is_number, others))
    missing = missing_markers(written, format_of(chosen.table.path))
    if form == SCORES or (are_numbers and not chosen.options.has_first_rules):
        missing |= placeholders
    return missing - known


def stray_headers(rows: list[tuple[int, str, str]]) -> set[int]:
    """Return the numbers of the rows that only name or describe the columns.

    Sorting or joining files can leave a header such as "polarity,tweet" among the data. A survey
    export has several header rows. Each item of `rows` is a row's number, text and label.
    """
    labels = Counter(label for _, _, label in rows)
    words = [label for label in labels if not is_number(label)]
    odd_one = words if len(words) == 1 and len(labels) > 2 and labels[words[0]] == 1 else []
    suspects = {label for label in words if name_key(label) in KNOWN_NAMES}.union(odd_one)
    found = [row for row in rows if row[2] in suspects]
    classes = {label for _, text, label in found if name_key(text) not in KNOWN_NAMES}
    headers = {number for number, _, label in found if label not in classes}

    leading = [*takewhile(lambda row: labels[row[2]] == 1, rows[:MAX_HEADER_ROWS])]
    for count, (_, text, _) in enumerate(leading, 1):
        if text.startswith(QUALTRICS_HEADER):
            headers.update(number for number, _, _ in leading[:count])
    return headers
