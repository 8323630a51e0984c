"""Labels such as NA, which may mean that a row has none, or may be a class."""

import re

from sentilab.data.labels import is_number
from sentilab.readers.tables.names import FLAGS

# As R, pandas, databases and spreadsheets write a missing value.
WRITTEN_BY_PROGRAMS = frozenset({"NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "#N/A"})
# People type these for a missing value, but as often for a class.
MARKERS = WRITTEN_BY_PROGRAMS | {"N/A", "n/a", "None", "?"}
FORMATS_WITH_NULL = ("json", "jsonl", "ndjson", "parquet", "arrow")


def missing_markers(labels: set[str], file_format: str) -> set[str]:
    """Those of a column's labels that stand for a missing one, judged by the labels beside them."""
    others = labels - MARKERS
    if len(others) == 1:  # a classifier needs a second class
        return set()
    if all(is_number(label) or label.lower() in FLAGS for label in others):
        return labels & MARKERS
    if file_format in FORMATS_WITH_NULL:
        return set()
    if any(re.fullmatch(r"[A-Z]{2,5}", label) for label in others):  # as EU or APAC
        return labels & WRITTEN_BY_PROGRAMS - {"NA"}
    return labels & WRITTEN_BY_PROGRAMS
