"""This module makes a new file's column options default to the ones that training used."""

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
from sentilab.readers.classes import may_have_labels, read_classes
from sentilab.readers.column_roles import select
from sentilab.readers.layout import split_files
from sentilab.readers.loading import read_splits, training_rows
from sentilab.readers.named_splits import local_path
from sentilab.readers.paths import expand_paths
from sentilab.readers.selection import Selection
from sentilab.readers.tables.columns import Columns
from sentilab.readers.tables.formats import open_table
from sentilab.runs.outputs import training_data_configs

log = logging.getLogger(__name__)
Options = TypeVar("Options", bound=FileOptions)


def with_trained_columns(options: Options, data: Path, model: Path) -> Options:
    """Fill in the options that are unset with the columns that the user named for training.

    A column is filled in only if `data` has a column of that name. A column that was given by its
    number is skipped, since the number says nothing about another file. An unset label separator is
    taken from training too.
    """
    named = {
        key: name
        for trained in training_data_configs(model)[:1]
        for key in ("text_column", "label_column", "group_column")
        if getattr(options, key) is None
        and (name := getattr(trained, key))
        and not name.replace("+", "").isdecimal()
    }
    if options.label_form and options.label_separator is None:
        separators = [trained.label_separator for trained in training_data_configs(model)]
        options = replace(options, label_separator=next(iter(separators), None))
    if not named:
        return options
    with suppress(UserError):  # The error is reported later, when the file is read.
        subset = options.subset if isinstance(options, DataConfig) else None
        if (file := local_path(str(data), subset)).is_dir():
            file = next(chain(*split_files(file, subset).values()), file)
        columns = Columns(open_table(file, options))
        return replace(options, **{key: name for key, name in named.items() if columns.find(name)})
    return options


def lacks_labels(options: FileOptions, file: Path, model: Path, labels: list[str]) -> bool:
    """Return whether a file plainly has no column with the model's `labels`.

    Without this check, such a file could be scored against some unrelated column. In case of doubt
    the result is False, and the reader chooses a column or reports an error.
    """
    try:
        table = open_table(file, options)
        columns, texts = Columns(table), select(table, options, labelled=False).texts
    except UserError:  # The path is a folder, or has a fault that is reported when it is read.
        return False
    others = [index for index, field in enumerate(columns.fields) if field not in texts]
    if (
        options.label_column
        or not (table.has_header and others)
        or columns.find_named_labels(others)
    ):
        return False
    like, names = (
        next(map(training_selection, training_data_configs(model)[:1]), None),
        set(columns.names),
    )
    if like and names.issuperset(field.name for field in like.labels):
        return False
    keys, had_other_uses = set(map(label_key, labels)), like.table.columns if like else []
    for index in (index for index in others if columns.names[index] not in had_other_uses):
        values = {label_key(value) for value in columns.values[index] if value}
        is_flag = label_key(columns.names[index]) in keys
        is_polar = is_sentiment(labels) and values and is_sentiment([*values])
        if is_flag or is_polar or values & keys:
            return False
    log.info(
        "No column of %s seems to hold the model's labels. If one does, name it: --label-column",
        file.name,
    )
    return True


def training_selection(config: DataConfig) -> Selection | None:
    """Read the training data again, and return which columns gave its texts and its labels.

    The result is None if the data is not in readable files, or if it has no labels.
    """
    if config.path is not None and all(Path(name).exists() for name in expand_paths(config.path)):
        with suppress(UserError):  # The data may have changed since training.
            classes, first = list(read_classes(config)), Path(expand_paths(config.path)[0])
            if not classes or may_have_labels(first, config, classes):
                return training_rows(read_splits(config.path, config, config.subset)).selection
    return None
