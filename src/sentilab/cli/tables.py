"""Rows of figures, aligned for a terminal."""

from collections.abc import Sequence

from tqdm.utils import disp_len

from sentilab.utils.text import printable


def aligned(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(str(cell), 80) for cell in row] for row in rows]
    widths = [max(map(disp_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - disp_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    )
