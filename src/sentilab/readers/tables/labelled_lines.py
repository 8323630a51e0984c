"""This module opens files in which each line is unquoted text with a label at one end.

An *edge separator* is a value of `data.separator` such as "first-space" or "last-tab". It splits
each line only once, so the text may contain the separator too.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from sentilab.config import FileOptions
from sentilab.errors import UserError
from sentilab.readers.tables.header import SAMPLE_ROWS, find_header
from sentilab.readers.tables.names import is_categorical
from sentilab.readers.tables.reading import SEPARATOR_NAMES, SEPARATORS
from sentilab.readers.tables.table import Row, Table, read_lines

EDGE_SEPARATOR = re.compile(r"(first|last)-(.+)", re.DOTALL)
USUAL_SEPARATORS = ("\t", "|||", "::", "|", "@", "#", ";", ",", " - ", " ", ":")
# A line that starts with one of these words is a sentence, and the word is not a label.
OPENING_WORDS = {"a", "i", "it", "the", "this"}
FASTTEXT_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?)(?:,?(?=\s|$)|,(?=__label__))")


def open_split_once(path: Path, options: FileOptions, edge: str, name: str) -> Table:
    """Open a file as two columns, by splitting each line at its first or its last separator.

    `edge` is "first" or "last". `name` is the separator itself, or a name for it such as "tab".
    """
    separator = SEPARATORS.get(name, name)

    def split_lines() -> Iterator[Row]:
        for number, line in _lines(path, options):
            cells = _split(line, edge, separator) if line else []
            if len(cells) == 1:
                raise UserError(f"{path}: line {number} has no {name}. Mend that line.")
            yield number, cells

    sample = list(islice((row for row in split_lines() if row[1]), SAMPLE_ROWS))
    if not sample:
        raise UserError(f"{path} is empty.")
    header = find_header(path, sample, options, "line")

    def rows() -> Iterator[Row]:
        return islice(split_lines(), header.number, None)

    notes = [f"Each line is split at its {edge} {name}.", *header.notes("line")]
    return Table(path, header.columns, rows, "line", notes)


def edge_separator(path: Path, options: FileOptions) -> str | None:
    """Return the `data.separator` that splits a short, repeating label off every line, or None."""
    lines = [line for _, line in _lines(path, options) if line]
    for separator in USUAL_SEPARATORS:
        if not all(separator in line for line in lines):
            continue
        if separator in "\t,;|" and min(line.count(separator) for line in lines) > 1:
            continue  # The file is a table with more than two columns.
        for edge, at in (("first", 0), ("last", -1)):
            labels = [_split(line, edge, separator)[at].strip().lower() for line in lines]
            is_prose = separator == " " and not OPENING_WORDS.isdisjoint(labels)
            terse = all(re.fullmatch(r"[\w+:-]+(\.\d+)?", label) for label in set(labels))
            if terse and not is_prose and len(set(labels)) > 1 and is_categorical(labels):
                return f"{edge}-{SEPARATOR_NAMES.get(separator, separator)}"
    return None


def is_fasttext(path: Path, options: FileOptions) -> bool:
    """Return whether a file's first line starts or ends with a fastText label, __label__NAME."""
    first = next((line for _, line in _lines(path, options) if line), "")
    return re.search(r"^__label__[^\s,;|]+(\s|,\s?__label__)|\s__label__\S+$", first) is not None


def open_fasttext(path: Path, options: FileOptions) -> Table:
    """Open a file in fastText's format as a table with the columns "label" and "text"."""

    def rows() -> Iterator[Row]:
        for number, line in _lines(path, options):
            text = FASTTEXT_LABEL.sub("", line).strip().removeprefix(", ")
            labels = FASTTEXT_LABEL.findall(line)
            label = labels[0] if len(labels) == 1 else labels
            yield number, [label, text] if line else []

    return Table(path, ["label", "text"], rows, "line", ["It is in fastText's format."])


def _lines(path: Path, options: FileOptions) -> Iterator[tuple[int, str]]:
    """Yield each line's number and its text, without surrounding spaces or the line ending."""
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        yield number, line.strip(" \r\n") if line.strip() else ""


def _split(line: str, edge: str, separator: str) -> list[str]:
    return line.split(separator, 1) if edge == "first" else line.rsplit(separator, 1)
