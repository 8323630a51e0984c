"""Lines of free text with a label at one end, which no quoting sets apart."""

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

EDGE_SEPARATOR = re.compile(r"(first|last)-(.+)", re.DOTALL)  # as in data.separator=first-space
USUAL_SEPARATORS = ("\t", "|||", "::", "|", "@", "#", ";", ",", " - ", " ", ":")
OPENING_WORDS = {"a", "i", "it", "the", "this"}
FASTTEXT_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?)(?:,?(?=\s|$)|,(?=__label__))")


def open_split_once(path: Path, options: FileOptions, edge: str, name: str) -> Table:
    """Each line is split at the first or the last separator that it has."""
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
    """The value of data.separator that would split a short, repeating label off every line."""
    lines = [line for _, line in _lines(path, options) if line]
    for separator in USUAL_SEPARATORS:
        if not all(separator in line for line in lines):
            continue
        if separator in "\t,;|" and min(line.count(separator) for line in lines) > 1:
            continue  # a table of more columns
        for edge, at in (("first", 0), ("last", -1)):
            labels = [_split(line, edge, separator)[at].strip().lower() for line in lines]
            is_prose = separator == " " and not OPENING_WORDS.isdisjoint(labels)
            terse = all(re.fullmatch(r"[\w+:-]+(\.\d+)?", label) for label in set(labels))
            if terse and not is_prose and len(set(labels)) > 1 and is_categorical(labels):
                return f"{edge}-{SEPARATOR_NAMES.get(separator, separator)}"
    return None


def is_fasttext(path: Path, options: FileOptions) -> bool:
    first = next((line for _, line in _lines(path, options) if line), "")
    return re.search(r"^__label__[^\s,;|]+(\s|,\s?__label__)|\s__label__\S+$", first) is not None


def open_fasttext(path: Path, options: FileOptions) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in _lines(path, options):
            text = FASTTEXT_LABEL.sub("", line).strip().removeprefix(", ")
            labels = FASTTEXT_LABEL.findall(line)
            label = labels[0] if len(labels) == 1 else labels
            yield number, [label, text] if line else []

    return Table(path, ["label", "text"], rows, "line", ["It is in fastText's format."])


def _lines(path: Path, options: FileOptions) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        yield number, line.strip(" \r\n") if line.strip() else ""


def _split(line: str, edge: str, separator: str) -> list[str]:
    return line.split(separator, 1) if edge == "first" else line.rsplit(separator, 1)
