"""This module parses delimited text with a given separator and quoting, and checks each line."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sentilab.readers.tables.header import SAMPLE_ROWS, Header, TextRow
from sentilab.readers.tables.table import MAX_TEXT_BYTES, Row, is_blank, read_lines
from sentilab.utils.needs_setting import NeedsSetting

ONE_COLUMN = "\0"  # No text file contains this separator, so each line stays one cell.
SEPARATORS = {
    "comma": ",", "tab": "\t", "semicolon": ";", "pipe": "|", "space": " ", "none": ONE_COLUMN,
}  # fmt: skip
SEPARATOR_NAMES = {character: name for name, character in SEPARATORS.items()}


class Misfit(NeedsSetting):
    """A line of a file does not fit the separator or the quoting that was tried.

    `key` and `value` give a setting under which the line might fit.
    """

    def __init__(self, path: Path, line: int, problem: str, key: str, value: str) -> None:
        super().__init__(
            f"{path}: line {line} {problem}. Mend that line.", key, value, or_else=True
        )
        self.line = line


def _next_record(reader: Iterator[list[str]]) -> list[str] | None:
    """Return a CSV reader's next record, or None at the end, with a raised limit on cell size."""
    # The limit is global to the process, so it is restored after each record.
    usual = csv.field_size_limit(2 * MAX_TEXT_BYTES)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(usual)


@dataclass(frozen=True)
class Reading:
    """A Reading is one way to parse a delimited file: an encoding, a separator and a quoting."""

    path: Path
    encoding: str | None
    separator: str
    quoting: str
    spaced: bool = False  # A space follows each separator, as in a file typed by hand.
    loose: bool = False  # Within single quotes, an apostrophe may be bare or follow a backslash.

    def records(self) -> Iterator[TextRow]:
        """Yield the number of each record's first line, and the record's cells."""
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
        """Double each backslash that escapes nothing, since the csv module would drop it."""
        escapable = '"\\' + self._quote + self.separator
        return re.sub(r"(?s)\\(.)", lambda m: m[0] if m[1] in escapable else "\\" + m[0], line)

    def _escape_apostrophes(self, line: str) -> str:
        """Escape each apostrophe inside a cell, so that only those at its edges act as quotes."""
        separator = re.escape(self.separator)
        opening = rf"(?:^|{separator}){' *' if self.spaced else ''}'"
        inner = rf"''?(?! *(?:{separator}|\r?$))"
        return re.sub(rf"(\\.|{opening})|{inner}", lambda found: found[1] or "\\'", line)

    def sample(self) -> list[TextRow]:
        """Return the first rows that are not blank, up to any line that cannot be parsed."""
        rows: list[TextRow] = []
        with suppress(Misfit):
            rows.extend(islice((r for r in self.records() if not is_blank(r[1])), SAMPLE_ROWS))
        return rows

    def rows(self, header: Header) -> Iterator[Row]:
        """Yield the rows below the header, or raise Misfit at a row of the wrong width."""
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
