"""Tables as a command prints them: for a terminal, a document or a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from sentilab.utils.text import aligned, escaped, printable

LATEX = str.maketrans(
    {sign: rf"\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "*": "{*}"}  # after a line break, these two would be its options
)
Cells = Sequence[Sequence[Any]]


def as_latex(rows: Cells) -> str:
    """A tabular that needs no package."""
    cells = ([printable(str(cell), 1000).translate(LATEX) for cell in row] for row in rows)
    header, *body = map(" & ".join, cells)
    lines = [rf"{header} \\ \hline", *(rf"{line} \\" for line in body)]
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", *lines, r"\end{tabular}"])


def as_markdown(rows: Cells) -> str:
    header, *body = ([escaped(str(cell)) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


FORMATS = {"table": aligned, "markdown": as_markdown, "latex": as_latex}


def as_tables(tables: Iterable[Cells], form: str = "table") -> str:
    """An empty one is left out."""
    return "\n\n".join(FORMATS[form](table) for table in tables if table)


def as_csv(records: list[dict[str, Any]]) -> str:
    from sentilab.readers.tables.table import cell_text
    from sentilab.readers.tables.writers import spreadsheet_safe

    writer = csv.writer(table := io.StringIO(), lineterminator="\n")
    for row in (records[0], *(record.values() for record in records)):
        writer.writerow(spreadsheet_safe(cell_text(cell)) for cell in row)
    return table.getvalue().removesuffix("\n")
