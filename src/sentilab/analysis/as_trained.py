"""A new file is read by the columns that the model was trained on, where it has them."""

import logging
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from sentilab.analysis.label_matching import is_sentiment
from sentilab.config import DataConfig, FileOptions
from sentilab.data.labels import label_key
from sentilab.errors import UserError
from sentilab.readers.layout import split_files
from sentilab.readers.loading import read_splits, training_rows
from sentilab.readers.named_splits import local_path
from sentilab.readers.paths import names_in
from sentilab.readers.selection import Selection, select
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.formats import open_table
from sentilab.runs.outputs import training_data

log = logging.getLogger(__name__)
Options = TypeVar("Options", bound=FileOptions)


def with_trained_columns(options: Options, data: Path, model: Path) -> Options:
    """Those that the user named for training. A column's number says nothing of another file."""
    named = {
        key: name
        for trained in training_data(model)[:1]
        for key in ("text_column", "label_column", "group_column")
        if getattr(options, key) is None
        and (name := getattr(trained, key))
        and not name.replace("+", "").isdecimal()
    }
    if options.label_form and options.label_separator is None:
        separators = [trained.label_separator for trained in training_data(model)]
        options = replace(options, label_separator=next(iter(separators), None))
    if not named:
        return options
    with suppress(UserError):  # reading it will name the fault
        subset = options.subset if isinstance(options, DataConfig) else None
        if (file := local_path(str(data), subset)).is_dir():
            file = next(chain(*split_files(file, subset).values()), file)
        columns = Columns(open_table(file, options))
        return replace(options, **{key: name for key, name in named.items() if columns.find(name)})
    return options


def lacks_labels(options: FileOptions, file: Path, model: Path, labels: list[str]) -> bool:
    """A file without the training file's label column must not be scored on some other column."""
    try:
        table = open_table(file, options)
        columns, texts = Columns(table), select(table, options, labelled=False).texts
    except UserError:  # a folder, or a fault that reading it will name
        return False
    others = [index for index, field in enumerate(columns.fields) if field not in texts]
    if options.label_column or not (table.has_header and others) or columns.named_as_labels(others):
        return False
    like, names = next(map(chosen_in_training, training_data(model)[:1]), None), set(columns.names)
    if like and names.issuperset(field.name for field in like.labels):
        return False
    keys, had_other_uses = set(map(label_key, labels)), like.table.columns if like else []
    for index in (index for index in others if columns.names[index] not in had_other_uses):
        values = {label_key(value) for value in columns.values[index] if value}
        is_flag = label_key(columns.names[index]) in keys
        is_polar = is_sentiment(labels) and values and is_sentiment([*values])
        if is_flag or is_polar or values & keys:
            return False
    log.info("No column of %s is the model's label. If one is, name it: --label-column", file.name)
    return True


def chosen_in_training(config: DataConfig) -> Selection | None:
    if config.path is not None and all(Path(name).exists() for name in names_in(config.path)):
        with suppress(UserError):  # the data may have changed
            return training_rows(read_splits(config.path, config, config.subset)).selection
    return None
