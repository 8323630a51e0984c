"""This module opens a file with the reader that its extension calls for."""

import codecs
from pathlib import Path

from sentilab.config import FileOptions
from sentilab.errors import UserError
from sentilab.readers.tables.archives import unpack_if_archive
from sentilab.readers.tables.delimited import open_delimited
from sentilab.readers.tables.json_rows import open_json, open_json_lines
from sentilab.readers.tables.parquet import open_arrow, open_parquet
from sentilab.readers.tables.table import ENCODING_HINT, Table, format_of
from sentilab.readers.tables.workbook import open_workbook
from sentilab.utils.needs_setting import NeedsSetting

READERS = {
    "csv": open_delimited,
    "tsv": open_delimited,
    "txt": open_delimited,
    "json": open_json,
    "jsonl": open_json_lines,
    "ndjson": open_json_lines,
    "parquet": open_parquet,
    "arrow": open_arrow,
    "xlsx": open_workbook,
    "xlsm": open_workbook,
}
# These formats are refused by name, so that they are not misread as delimited text.
UNSUPPORTED_FORMATS = ("xls", "ods", "numbers", "7z", "rar", "bz2", "xz", "zst")


def open_table(path: Path, options: FileOptions) -> Table:
    """Open a file, or an archive that holds one file, as a table.

    A file with an unknown extension is read as delimited text.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if (inside := unpack_if_archive(path)) != path:
        if inside.is_dir():
            raise UserError(f"{path} holds several files, or none. Unpack it, and name one.")
        path = inside
    if not path.is_file():
        raise UserError(
            f"{path} is not a file. The data is read more than once, so save a pipe's output to "
            "a file first."
        )
    if path.stat().st_size == 0:
        raise UserError(f"{path} is empty.")
    if format_of(path) in UNSUPPORTED_FORMATS:
        raise UserError(f"{path} is in a format that is not supported. Save it as xlsx or CSV.")
    check_encoding(options)
    return READERS.get(format_of(path), open_delimited)(path, options)


def check_encoding(options: FileOptions) -> None:
    """Raise NeedsSetting if `options` names an encoding that Python does not know."""
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise NeedsSetting(
            f"{options.encoding} is not a known encoding.", "encoding", "NAME", ENCODING_HINT
        ) from None
