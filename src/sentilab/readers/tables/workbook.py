"""This module opens a sheet of an Excel workbook as a table."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress, count, islice, repeat
from operator import is_not
from pathlib import Path
from typing import Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from sentilab.config import FileOptions
from sentilab.errors import UserError
from sentilab.readers.tables.header import SAMPLE_ROWS, find_header
from sentilab.readers.tables.table import Row, Table, cell_text, is_blank
from sentilab.utils.needs_setting import NeedsSetting

MAX_COLUMNS = 1000


class _Reader(ExcelReader):
    """This workbook reader leaves the escapes in shared strings as they are stored."""

    def read_strings(self) -> None:
        """Load the shared strings without unescaping them.

        By default openpyxl undoes one kind of escape, which this module would then undo again.
        """
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as file:
                for _, node in iterparse(file):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()


@contextmanager
def _open_book(path: Path) -> Iterator[Any]:
    """Yield a read-only workbook, and turn any error in parsing it into a UserError."""
    # The ignored warnings are openpyxl's, about styles.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            reader = _Reader(file, read_only=True, data_only=True)
            reader.read()
            yield reader.wb
        except UserError:
            raise
        except Exception as error:
            # The error may come from zipfile, zlib, the XML parser or openpyxl.
            raise UserError(f"{path} is truncated, or is not an xlsx workbook ({error}).") from None


def _displayed_value(cell: Any) -> Any:
    """Return a cell's value with booleans spelled as in Excel, and with XML escapes undone."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return unescape(cell) if isinstance(cell, str) else cell


def _rows(path: Path, sheet: Any) -> Iterator[Row]:
    """Yield each row of a sheet with its number, without the empty cells at its end."""
    sheet.reset_dimensions()  # Some programs store a wrong size, which would hide rows.
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        # One formatted cell can make a row 16,384 wide, so itertools skips empty cells in C.
        places = compress(count(), map(is_not, cells, repeat(None)))
        filled = islice(places, len(cells) - cells.count(None))
        used = max((i + 1 for i in filled if cell_text(cells[i]).strip()), default=0)
        if used > MAX_COLUMNS:
            raise UserError(
                f"{path}: cell {get_column_letter(used)}{number} lies beyond the limit of "
                f"{MAX_COLUMNS:,} columns. Delete it, or save the sheet as CSV."
            )
        yield number, [_displayed_value(cell) for cell in cells[:used]]


def open_workbook(path: Path, options: FileOptions) -> Table:
    """Open the sheet that `options` names, or else the workbook's only sheet that is not empty."""
    with _open_book(path) as book:
        sheets = [s.title for s in book.worksheets if any(cells for _, cells in _rows(path, s))]
        if not sheets:
            raise UserError(f"{path} is empty.")
        name = options.sheet or sheets[0]
        if name not in sheets or (len(sheets) > 1 and options.sheet is None):
            raise NeedsSetting(f"{path} has the sheets {', '.join(sheets)}.", "sheet", sheets[0])
        filled = (row for row in _rows(path, book[name]) if not is_blank(row[1]))
        sample = [(n, [*map(cell_text, cells)]) for n, cells in islice(filled, SAMPLE_ROWS)]
    width = max(len(cells) for _, cells in sample)
    sample = [(number, cells + [""] * (width - len(cells))) for number, cells in sample]
    header = find_header(path, sample, options, "row")

    def rows() -> Iterator[Row]:
        with _open_book(path) as book:
            for number, cells in islice(_rows(path, book[name]), header.number, None):
                if len(cells) > width:
                    raise UserError(f"{path}: row {number} has cells beyond the last column.")
                yield number, cells and cells + [None] * (width - len(cells))

    return Table(path, header.columns, rows, notes=header.notes("row"), wants_bom=True)
