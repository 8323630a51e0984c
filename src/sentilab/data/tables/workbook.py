"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from sentilab.config import FileOptions
from sentilab.data.tables.header import SAMPLE_ROWS, find_header
from sentilab.data.tables.table import Row, Table, cell_text, is_blank
from sentilab.errors import NeedsSetting, UserError


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        try:
            yield openpyxl.load_workbook(file, read_only=True, data_only=True)
        except UserError:
            raise
        except Exception as error:  # from zipfile, zlib, the XML parser or openpyxl
            raise UserError(f"{path} is truncated, or is not an xlsx workbook ({error}).") from None


def _as_shown(cell: Any) -> Any:
    if isinstance(cell, bool):
        return str(cell).upper()
    return unescape(cell) if isinstance(cell, str) else cell


def _grid(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would hide rows
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        used = max((i + 1 for i, cell in enumerate(cells) if cell_text(cell).strip()), default=0)
        yield number, [_as_shown(cell) for cell in cells[:used]]


def open_workbook(path: Path, options: FileOptions) -> Table:
    with _opened(path) as book:
        sheets = [s.title for s in book.worksheets if any(cells for _, cells in _grid(s))]
        if not sheets:
            raise UserError(f"{path} is empty.")
        name = options.sheet or sheets[0]
        if name not in sheets or (len(sheets) > 1 and options.sheet is None):
            raise NeedsSetting(f"{path} has the sheets {', '.join(sheets)}.", "sheet", sheets[0])
        filled = (row for row in _grid(book[name]) if not is_blank(row[1]))
        sample = [(n, [*map(cell_text, cells)]) for n, cells in islice(filled, SAMPLE_ROWS)]
    width = max(len(cells) for _, cells in sample)
    sample = [(number, cells + [""] * (width - len(cells))) for number, cells in sample]
    header = find_header(path, sample, options, "row")

    def rows() -> Iterator[Row]:
        with _opened(path) as book:
            for number, cells in islice(_grid(book[name]), header.number, None):
                if len(cells) > width:
                    raise UserError(f"{path}: row {number} has cells beyond the last column.")
                yield number, cells and cells + [None] * (width - len(cells))

    return Table(path, header.columns, rows, notes=header.notes("row"), wants_bom=True)
