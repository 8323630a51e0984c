"""A model's mistakes, each with the other cells of the row that it came from."""

from collections import defaultdict
from typing import Any

from sentilab.analysis.as_trained import chosen_in_training
from sentilab.analysis.source_rows import SourceRow, other_columns, source_rows
from sentilab.config import DataConfig
from sentilab.data import imdb
from sentilab.data.labels import label_key
from sentilab.data.paths import names_in
from sentilab.data.sources import read_test_records
from sentilab.data.tables.writers import TableWriter, distinct_names


def write_mistakes(
    writer: TableWriter, columns: list[str], mistakes: list[list[Any]], source: DataConfig
) -> None:
    """`mistakes` are rows of these columns, made on the test rows of `source`."""
    paths = source.test_path or source.path
    own_files = paths is not None and not imdb.is_imdb(names_in(paths)[0])
    like = chosen_in_training(source) if source.test_path else None
    read = read_test_records(paths, source, like).selections if own_files else []
    text_at, label_at, place_at = map(columns.index, ("text", "label", "where"))
    wanted = {mistake[text_at] for mistake in mistakes}
    by_text: dict[str, list[SourceRow]] = defaultdict(list)
    for chosen in filter(other_columns, read):
        for row in source_rows(chosen):
            if row.text in wanted:
                by_text[row.text].append(row)

    others = list(dict.fromkeys(name for chosen in read for name in other_columns(chosen)))
    rows = []
    for mistake in mistakes:
        # A text may occur twice. A run's own test rows have no places, but they have labels.
        twins, label = by_text[mistake[text_at]], label_key(mistake[label_at])
        twins.sort(key=lambda row: (row.place != mistake[place_at], label_key(row.label) != label))
        cells = twins.pop(0).others if twins else {}
        rows.append([*mistake, *map(cells.get, others)])
        writer.check_fits(len(rows), rows[-1])
    writer.write(distinct_names([*columns, *others]), rows)
