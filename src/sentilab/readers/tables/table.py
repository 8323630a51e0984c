"""This module defines the Table that every format is read into, and reads lines of text."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from sentilab.errors import UserError
from sentilab.utils.needs_setting import NeedsSetting

MAX_TEXT_BYTES = 1_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_BLANK_LINES = 10_000  # This limits consecutive blank lines.
FILLER = " \t\r\n,;|"  # A blank row holds only these characters.
ENCODING_HINT = "the one that saved it, such as cp1252 for Western European or cp949 for Korean"
# A Row is a row's number in the file, and its cells. A blank row may have no cells.
Row = tuple[int, list[Any]]


@dataclass
class Table:
    """A Table gives the column names and the rows of one file, whatever the file's format."""

    path: Path
    columns: list[str]
    rows: Callable[[], Iterator[Row]]  # Each call yields the rows again from the start.
    unit: str = "row"  # Row numbers count this unit, which is "row", "line" or "record".
    notes: list[str] = field(default_factory=list)
    separator: str | None = None  # Only delimited text has a separator.
    # The file seems to come from a spreadsheet, which needs a byte order mark to read UTF-8.
    wants_bom: bool = False
    schema: Any = None  # Only Parquet and Arrow files have a schema.
    # This maps a column of class numbers to the names of the classes.
    class_names: dict[str, list[str]] = field(default_factory=dict)

    @property
    def has_header(self) -> bool:
        """Return whether the columns have names, rather than the numbers "1", "2" and so on."""
        return self.columns != [str(number + 1) for number in range(len(self.columns))]


def cell_text(cell: Any) -> str:
    """Return a cell as text. None and NaN become "", and booleans, lists and dicts become JSON."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:  # JSON and Parquet writers use NaN for a missing value.
        return ""
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)


def is_blank(cells: Sequence[Any]) -> bool:
    """Return whether every cell is empty or only whitespace."""
    return not any(cell_text(cell).strip() for cell in cells)


def format_of(path: Path) -> str:
    """Return a file's lowercase extension, ignoring .gz, such as "csv" for reviews.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix.lstrip(".")


def open_text(path: Path, encoding: str | None) -> IO[str]:
    """Open a text file, which may be gzipped, without translating its line endings.

    If `encoding` is None, the first bytes show whether the file is UTF-8, UTF-16 or UTF-32.
    """
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        encoding = encoding or json.detect_encoding(file.read(4))
    return opener(path, "rt", encoding=encoding, newline="")


def read_lines(path: Path, encoding: str | None, limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Yield a text file's lines with their line endings, and without a byte order mark.

    A spreadsheet may export a great many blank lines at the end, so those beyond MAX_BLANK_LINES
    are dropped. Raise UserError if the file is binary, is truncated, has the wrong encoding, or has
    a line of `limit` characters or more.
    """
    number = blank = 0
    try:
        with open_text(path, encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(limit), ""), 1):
                if "\0" in line:
                    raise UserError(f"{path} is a binary file, not text (line {number} has a NUL).")
                if len(line) == limit:
                    raise UserError(f"{path}: line {number} has over {limit:,} characters.")
                blank = 0 if line.lstrip(FILLER) else blank + 1
                if blank > MAX_BLANK_LINES:
                    if any(rest.lstrip(FILLER) for rest in iter(lambda: file.read(1 << 20), "")):
                        raise UserError(
                            f"{path} has over {MAX_BLANK_LINES:,} blank lines in a row, from line "
                            f"{number - MAX_BLANK_LINES}, and then goes on. Delete them."
                        )
                    return
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeDecodeError as error:
        number += error.object[: error.start].count(b"\n") + 1
        problem = f"{path}: line {number} is not {encoding or error.encoding} text."
        raise NeedsSetting(problem, "encoding", "NAME", ENCODING_HINT) from None
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding} text: {error}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is truncated, or is not gzip data: {error}.") from None
