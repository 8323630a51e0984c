"""One way to read delimited text, and the check that every line fits it."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sentilab.errors import NeedsSetting
from sentilab.readers.tables.header import SAMPLE_ROWS, Header, TextRow
from sentilab.readers.tables.table import MAX_TEXT_BYTES, Row, is_blank, read_lines

ONE_COLUMN = "\0"  # no text file has it
SEPARATORS = {
    "comma": ",", "tab": "\t", "semicolon": ";", "pipe": "|", "space": " ", "none": ONE_COLUMN,
}  # fmt: skip
SEPARATOR_NAMES = {character: name for name, character in SEPARATORS.items()}


class Misfit(NeedsSetting):
    """The file does not fit this reading."""

    def __init__(self, path: Path, line: int, problem: str, key: str, value: str) -> None:
        super().__init__(
            f"{path}: line {line} {problem}. Mend that line.", key, value, or_else=True
        )
        self.line = line


def _next_record(reader: Iterator[list[str]]) -> list[str] | None:
    usual = csv.field_size_limit(2 * MAX_TEXT_BYTES)  # it is a setting of the whole program
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(usual)


@dataclass(frozen=True)
class Reading:
    path: Path
    encoding: str | None
    separator: str
    quoting: str
    spaced: bool = False  # a space follows each separator, as people type it
    loose: bool = False  # within single quotes, an apostrophe may be bare or follow a backslash

    def records(self) -> Iterator[TextRow]:
        """Each record, with the line on which it starts."""
        lines = read_lines(self.path, self.encoding)
        escapes = self.quoting == "backslash" or self.loose
        if escapes:
            lines = map(self._protect_backslashes, lines)
        if self.loose:
            lines = map(self._escape_apostrophes, lines)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            quotechar=self._quote,
            escapechar="\\" if escapes else None,
            skipinitialspace=self.spaced,
            strict=True,
        )
        start = 1
        try:
            while (cells := _next_record(reader)) is not None:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            if "limit" in str(error):
                problem = f"starts a cell above the limit of {MAX_TEXT_BYTES:,} bytes"
            elif "end of data" in str(error):
                problem = "opens a quote that never closes, as in a truncated file"
            else:
                problem = "has a quote in the middle of a quoted cell"
            raise Misfit(self.path, start, problem, "quoting", "none") from None

    @property
    def _quote(self) -> str:
        return "'" if self.quoting == "single" else '"'

    def _protect_backslashes(self, line: str) -> str:
        """Keep a backslash that escapes nothing; csv would swallow it."""
        escapable = '"\\' + self._quote + self.separator
        return re.sub(r"(?s)\\(.)", lambda m: m[0] if m[1] in escapable else "\\" + m[0], line)

    def _escape_apostrophes(self, line: str) -> str:
        """A single quote is one only at the edge of a cell."""
        separator = re.escape(self.separator)
        opening = rf"(?:^|{separator}){' *' if self.spaced else ''}'"
        inner = rf"''?(?! *(?:{separator}|\r?$))"
        return re.sub(rf"(\\.|{opening})|{inner}", lambda found: found[1] or "\\'", line)

    def sample(self) -> list[TextRow]:
        """The first rows that are not blank, as far as they can be read."""
        rows: list[TextRow] = []
        with suppress(Misfit):
            rows.extend(islice((r for r in self.records() if not is_blank(r[1])), SAMPLE_ROWS))
        return rows

    def rows(self, header: Header) -> Iterator[Row]:
        """The rows below the header, each of its width."""
        width = len(header.columns)
        for line, cells in self.records():
            if line <= header.number:
                continue
            if is_blank(cells):
                yield line, []
            elif len(cells) >= width and is_blank(cells[width:]):
                yield line, cells[:width]
            else:
                name = SEPARATOR_NAMES.get(self.separator, self.separator)
                problem = f"has {len(cells)} {name}-separated cells where {width} are expected"
                raise Misfit(self.path, line, problem, "separator", "none")
