"""What every format is read into."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from sentilab.errors import NeedsSetting, UserError

MAX_TEXT_BYTES = 1_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_BLANK_LINES = 10_000  # in a row
FILLER = " \t\r\n,;|"  # all that a blank row holds
WHICH_ENCODING = "the one that saved it, such as cp1252 for Western European or cp949 for Korean"
Row = tuple[int, list[Any]]  # its number in the file, and its cells; a blank row has none


@dataclass
class Table:
    path: Path
    columns: list[str]
    rows: Callable[[], Iterator[Row]]  # reads the file anew, a row at a time
    unit: str = "row"  # what the numbers count
    notes: list[str] = field(default_factory=list)
    separator: str | None = None  # of delimited text
    wants_bom: bool = False  # it came from a spreadsheet, which needs one to read UTF-8
    schema: Any = None  # of Parquet
    class_names: dict[str, list[str]] = field(default_factory=dict)  # for columns of class numbers

    @property
    def has_header(self) -> bool:
        return self.columns != [str(number + 1) for number in range(len(self.columns))]


def cell_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:  # NaN is how JSON and Parquet writers say "missing"
        return ""
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)


def format_of(path: Path) -> str:
    """For reviews.CSV.gz, "csv"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix.lstrip(".")


def open_text(path: Path, encoding: str | None) -> IO[str]:
    """Without `encoding`: UTF-8, or the Unicode form that a byte order mark announces."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        encoding = encoding or json.detect_encoding(file.read(4))
    return opener(path, "rt", encoding=encoding, newline="")


def read_lines(path: Path, encoding: str | None, limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Without the blank lines at the end, if they are as many as a spreadsheet may export."""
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
        raise NeedsSetting(problem, "encoding", "NAME", WHICH_ENCODING) from None
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding} text: {error}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is truncated, or is not gzip data: {error}.") from None
