"""This module decides whether a label such as NA marks a missing value or names a class."""

import re

from sentilab.data.labels import is_number
from sentilab.readers.tables.names import FLAGS

# R, pandas, databases and spreadsheets write these for a missing value.
PROGRAM_MARKERS = frozenset({"NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "#N/A"})
# People type the additional markers for a missing value, but just as often for a class.
MARKERS = PROGRAM_MARKERS | {"N/A", "n/a", "None", "?"}
FORMATS_WITH_NULL = ("json", "jsonl", "ndjson", "parquet", "arrow")


def missing_markers(labels: set[str], file_format: str) -> set[str]:
    """Return the labels of a column that mark a missing value, judging by its other labels.

    For example, NA is missing among numbers, but is a class beside EU and APAC. Among words, no
    marker counts as missing if the file's format has a real null.
    """
    others = labels - MARKERS
    if len(others) == 1:  # A classifier needs two classes, so a marker must be the second.
        return set()
    if all(is_number(label) or label.lower() in FLAGS for label in others):
        return labels & MARKERS
    if file_format in FORMATS_WITH_NULL:
        return set()
    # Beside codes such as EU or APAC, NA is probably North America.
    if any(re.fullmatch(r"[A-Z]{2,5}", label) for label in others):
        return labels & PROGRAM_MARKERS - {"NA"}
    return labels & PROGRAM_MARKERS
