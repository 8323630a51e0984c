"""This module finds problems in the labelled rows to warn about before a classifier trains."""

from collections import Counter
from collections.abc import Iterator

from sentilab.data.corpus import Rows
from sentilab.utils.text import format_list

FEW_ROWS = 5


def class_cautions(labels: list[str], rows: Rows, known: list[str]) -> Iterator[str]:
    """Yield warnings about very small classes, and about texts with conflicting labels.

    `known` lists the classes that an update's parent model has already learned. A few rows are
    enough for those classes, so their size gets no warning.
    """
    sizes = dict(zip(labels, rows.label_counts(len(labels)), strict=True))
    new = {label: size for label, size in sizes.items() if size and label not in known}
    typos = [label for label, size in new.items() if size <= 2 and 2 * size < max(sizes.values())]
    if typos:
        names = format_list([*map(repr, typos)], 20)
        yield f"Classes of one or two rows, perhaps mistyped: {names}."
    few = {label: size for label, size in new.items() if size < FEW_ROWS and label not in typos}
    if small := [f"{label!r} ({size})" for label, size in few.items()]:
        names = format_list(small)
        yield f"Classes with fewer than {FEW_ROWS} rows: {len(small):,}. They are {names}."
    if conflicts := texts_with_several_labels(rows):
        places = rows.places_of(row for row, text in enumerate(rows.texts) if text == conflicts[0])
        example = f"\nOne such text is in {format_list(places)}." if places else ""
        yield f"Texts that are repeated with different labels: {len(conflicts):,}.{example}"


def texts_with_several_labels(rows: Rows) -> list[str]:
    """Return the texts that occur in several rows with different targets."""
    pairs = dict.fromkeys(zip(rows.texts, (row.tobytes() for row in rows.targets), strict=True))
    return [text for text, labels in Counter(text for text, _ in pairs).items() if labels > 1]
