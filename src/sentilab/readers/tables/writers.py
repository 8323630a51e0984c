"""This module streams rows to a file, in the format that the file's extension names."""

import csv
import gzip
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl.cell import WriteOnlyCell

from sentilab.errors import UserError
from sentilab.readers.tables.escaping import escape_formula
from sentilab.readers.tables.table import cell_text, format_of
from sentilab.utils.files import replace_atomically

TEXT_FORMATS = ("csv", "tsv", "txt", "jsonl", "ndjson", "json")
XLSX_ROWS, XLSX_CHARACTERS = 1_048_575, 32_767
XLSX_DIGITS = 15
SURROGATE = re.compile(r"[\ud800-\udfff]")
# This matches characters that XML forbids or alters, and an underscore that would be read as the
# start of an escape.
NOT_FOR_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
Cells = Iterable[list[Any]]


@dataclass
class TableWriter:
    """A TableWriter writes rows atomically as delimited text, JSON, JSON Lines, Parquet or xlsx.

    Three options apply only to delimited text. `separator` separates the cells, except that .tsv
    always uses tabs and .csv never does. `escape` puts an apostrophe before cells that a
    spreadsheet would run as formulas. `bom` starts the file with a byte order mark.
    """

    path: Path
    separator: str = ","
    escape: bool = True
    bom: bool = False
    escaped_cells: int = 0  # This counts the cells that were written with an apostrophe in front.

    def __post_init__(self) -> None:
        self.format, self.zipped = format_of(self.path), self.path.suffix.lower() == ".gz"
        if self.format not in TEXT_FORMATS and (
            self.zipped or self.format not in ("parquet", "xlsx")
        ):
            raise UserError(
                f"{self.path} must end in .csv, .tsv, .jsonl, .json, .parquet or .xlsx."
            )

    def check_fits(self, number: int, cells: list[Any]) -> None:
        """Raise UserError if the format cannot store a row intact. The header's `number` is 0."""
        if "json" in self.format:
            return
        row, texts = f"Row {number:,}" if number else "The header", map(cell_text, cells)
        if self.format != "xlsx":
            if any(map(SURROGATE.search, texts)):
                raise UserError(
                    f"{row} holds half of a character, as when an emoji is cut, which "
                    f"{self.path} cannot store. Write .jsonl or .xlsx instead."
                )
        elif number > XLSX_ROWS or any(len(_escape(text)) > XLSX_CHARACTERS for text in texts):
            raise UserError(
                f"{row} does not fit in {self.path}: xlsx holds {XLSX_ROWS:,} rows, "
                f"and {XLSX_CHARACTERS:,} characters in a cell. Write CSV or Parquet instead."
            )

    def write_list(self, columns: list[str], rows: list[list[Any]]) -> None:
        """Check that every row fits the format, and write the rows under distinct column names."""
        for number, cells in enumerate(rows, 1):
            self.check_fits(number, cells)
        self.write(distinct_names(columns), rows)

    def write(self, columns: list[str], rows: Cells, types: list[Any] | None = None) -> None:
        """Write the header and the rows, which the caller must check with `check_fits`.

        An empty list is a blank row. `types` gives each column's Arrow type for Parquet, where the
        default is text.
        """
        self.check_fits(0, list(columns))
        with replace_atomically(self.path) as temporary:
            if self.format == "xlsx":
                _write_workbook(temporary, chain([columns], rows))
            elif self.format == "parquet":
                _write_parquet(temporary, columns, rows, types or [None] * len(columns))
            else:
                opener: Any = gzip.open if self.zipped else open
                # The backslashreplace handler escapes a lone surrogate just as JSON does.
                with opener(
                    temporary, "wt", encoding="utf-8", errors="backslashreplace", newline=""
                ) as file:
                    write = self._write_json if "json" in self.format else self._write_delimited
                    write(file, columns, rows)

    def _write_delimited(self, file: IO[str], columns: list[str], rows: Cells) -> None:
        if self.bom:
            file.write("\ufeff")
        separator = {"tsv": "\t", "txt": self.separator}.get(self.format)
        writer = csv.writer(file, delimiter=separator or self.separator.replace("\t", ","))
        for cells in chain([columns], rows):
            texts = [cell_text(cell) for cell in cells] or [""] * len(columns)
            safe = [escape_formula(text) for text in texts] if self.escape else texts
            self.escaped_cells += sum(a != b for a, b in zip(texts, safe, strict=True))
            writer.writerow(safe)

    def _write_json(self, file: IO[str], columns: list[str], rows: Cells) -> None:
        names, as_list = distinct_names(columns), self.format == "json"
        if as_list:
            file.write("[")
        for index, cells in enumerate(rows):
            record = {name: None if c != c else c for name, c in zip(names, cells, strict=False)}
            line = json.dumps(record, ensure_ascii=False, default=str)
            if as_list:
                file.write(f",\n{line}" if index else f"\n{line}")
            else:
                file.write(f"{line}\n" if cells else "\n")
        if as_list:
            file.write("\n]\n")


def distinct_names(names: list[str]) -> list[str]:
    """Return column names made unique by adding _2, _3 and so on to each repeated name."""
    distinct: dict[str, None] = {}
    for name in names:
        numbered = (name if n == 1 else f"{name}_{n}" for n in range(1, len(distinct) + 2))
        distinct[next(option for option in numbered if option not in distinct)] = None
    return list(distinct)


def _escape(text: str) -> str:
    """Return the text with the _xHHHH_ escapes of ECMA-376 for characters that XML cannot hold."""
    return NOT_FOR_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _has_excel_type(value: Any) -> bool:
    """Return whether Excel can store a value as a number or a date without changing it.

    For example, Excel would round an id of more than 15 digits.
    """
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= XLSX_DIGITS
    is_time = isinstance(value, date | time | timedelta)
    return is_time and not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900


def _write_workbook(path: Path, rows: Cells) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def as_cell(value: Any) -> Any:
        if _has_excel_type(value):
            return value
        if not (text := cell_text(value)):
            return None
        cell = WriteOnlyCell(sheet, _escape(text))
        cell.data_type = "s"  # The string type keeps the text from being read as a formula.
        return cell

    for cells in rows:
        sheet.append([as_cell(value) for value in cells])
    book.save(path)


def _write_parquet(path: Path, columns: list[str], rows: Cells, types: list[Any]) -> None:
    schema = pa.schema(zip(distinct_names(columns), (t or pa.string() for t in types), strict=True))
    filled = (cells or [None] * len(columns) for cells in rows)
    with pq.ParquetWriter(path, schema) as writer:
        while chunk := list(islice(filled, 8192)):
            arrays = [
                list(values) if kind else [None if v is None else cell_text(v) for v in values]
                for kind, values in zip(types, zip(*chunk, strict=True), strict=True)
            ]
            writer.write_batch(pa.record_batch(arrays, schema=schema))
