"""This module reads texts from stdin as they arrive, so that `predict` works in a pipeline."""

import codecs
import os
import sys
from collections.abc import Iterator

from sentilab.errors import UserError
from sentilab.readers.tables.table import MAX_TEXT_BYTES

LINES_AT_A_TIME, BYTES_AT_A_TIME = 1024, 500_000


def stdin_lines() -> Iterator[list[str]]:
    """Yield stdin's lines in batches, without waiting for a batch to fill.

    Only a line feed ends a line, so that the answers line up with what `paste` and `wc` count. A
    line that is too long raises UserError before all of it has been read into memory.
    """
    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    pending, line_count, ended = "", 0, False
    while not ended:
        ended = not (received := os.read(sys.stdin.fileno(), BYTES_AT_A_TIME))
        try:
            *lines, rest = (pending + decoder.decode(received, final=ended)).split("\n")
        except UnicodeDecodeError:
            raise UserError("The text on stdin is not UTF-8.") from None
        lines, pending = [*lines, rest] if ended and rest else lines, rest
        # Only the first line can span several reads, so no other line can exceed the limit.
        if len((lines[0] if lines else rest).encode()) > MAX_TEXT_BYTES:
            raise UserError(
                f"Line {line_count + 1} on stdin is above the limit of {MAX_TEXT_BYTES:,} bytes "
                "for one text. Put each text on a line of its own."
            )
        for start in range(0, len(lines), LINES_AT_A_TIME):
            yield [line.removesuffix("\r") for line in lines[start : start + LINES_AT_A_TIME]]
        line_count += len(lines)
