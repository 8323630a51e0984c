"""This module formats a command's tables for a terminal, a document or a spreadsheet."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sentilab.analysis.latex import as_latex
from sentilab.utils.text import escape_markdown, format_full_table, format_table

Cells = Sequence[Sequence[Any]]


def as_markdown(rows: Cells) -> str:
    """Return the rows as a Markdown table. The first row is the header."""
    header, *body = ([escape_markdown(str(cell)) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


FORMATS: dict[str, Callable[[Cells], str]] = {
    "table": format_table,
    "markdown": as_markdown,
    "latex": as_latex,
}


def as_tables(tables: Iterable[Cells], form: str = "table", cut: bool = True) -> str:
    """Return the tables that are not empty, in one of FORMATS. `cut` shortens long cells."""
    render = format_full_table if form == "table" and not cut else FORMATS[form]
    return "\n\n".join(render(table) for table in tables if table)


def as_csv(records: list[dict[str, Any]]) -> str:
    """Return the records as CSV, escaping any cell that a spreadsheet would run as a formula."""
    from sentilab.readers.tables.escaping import escape_formula
    from sentilab.readers.tables.table import cell_text

    writer = csv.writer(table := io.StringIO(), lineterminator="\n")
    names = list(dict.fromkeys(name for record in records for name in record))
    for row in (names, *(map(record.get, names) for record in records)):
        writer.writerow(escape_formula(cell_text(cell)) for cell in row)
    return table.getvalue().removesuffix("\n")
